"""Reads Gin text into statements, following includes, without running any of it."""

import dataclasses
import io
import os
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gin import config_parser

from dopamine_like import catalogue
from dopamine_like.errors import UserError, suggest

Statement = Any  # One of `config_parser`'s named tuples.
Names = Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None

_QUOTING = (
    "A value is a Python literal, such as 0.5, True or 'text'. "
    "On a command line, put the whole binding in double quotes: \"Name.parameter='text'\"."
)


@dataclasses.dataclass(frozen=True)
class Reference:
    """An `@name` or a `%macro` that has not been looked up."""

    text: str

    def __repr__(self) -> str:
        return self.text


class _Unresolved(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(f"@{scoped_configurable_name}{'()' if evaluate else ''}")

    def macro(self, macro_name: str) -> Reference:
        return Reference(f"%{macro_name}")


def listed(given: Any) -> list[str]:
    """A Python call takes none, one or several wherever a flag can be repeated."""
    if given is None:
        return []
    is_single = isinstance(given, str) or not isinstance(given, Iterable)
    return [str(item) for item in ([given] if is_single else given)]


def find(name: str, beside: Path) -> Path:
    """Returns the file that a path, or the bare name of a shipped config, stands for."""
    shipped = catalogue.configs()
    for path in (beside / Path(name).expanduser(), shipped.get(name.removesuffix(".gin"))):
        if path and path.is_file():
            return path.resolve()
    raise UserError(
        f"There is no Gin file or shipped config named {name}.{suggest(name, shipped)} "
        "`dopamine-like list` shows the shipped ones."
    )


def from_file(path: Path, including: tuple[Path, ...] = ()) -> Iterator[Statement]:
    if path in including:
        cycle = " includes ".join(file.name for file in (*including, path))
        raise UserError(f"Gin files include each other in a circle: {cycle}.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    yield from from_text(text, str(path), path.parent, (*including, path))


def from_text(
    text: str, source: str, beside: Path = Path(), including: tuple[Path, ...] = ()
) -> Iterator[Statement]:
    stream = io.StringIO(text)
    stream.name = source
    try:
        statements = list(config_parser.ConfigParser(stream, _Unresolved()))
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise UserError(
            f"{source}, line {error.lineno}: cannot read `{line}`. {_QUOTING}"
        ) from error
    except tokenize.TokenError as error:
        last = len(text.rstrip().splitlines())
        raise UserError(
            f"{source}, line {min(error.args[1][0], last)}: a bracket or a quote that opens there "
            "or earlier is never closed."
        ) from error
    for statement in statements:
        if isinstance(statement, config_parser.IncludeStatement):
            yield from from_file(find(statement.filename, beside), including)
        elif not isinstance(statement, config_parser.BlockDeclaration):
            yield statement


def is_binding(statement: Statement) -> bool:
    """The other statements are imports."""
    return isinstance(statement, config_parser.BindingStatement)


def key(binding: Statement) -> str:
    """Returns the left-hand side, such as "scope/Name.parameter" or a macro's name."""
    name = ".".join(filter(None, [binding.selector, binding.arg_name]))
    return "/".join(filter(None, [binding.scope, name]))


def values(statements: Iterable[Statement]) -> dict[str, Any]:
    """Returns the last value of each binding, as it is written."""
    return {key(s): s.value for s in statements if is_binding(s)}


def is_shipped(statement: Statement) -> bool:
    return Path(statement.location.filename).parent == catalogue.folder()


def for_this_family(statements: Sequence[Statement]) -> list[Statement]:
    """In a shipped config, `Name/binding` holds only in an experiment that refers to `@Name`.

    It is put into force without its scope, so that any later binding overrides it as usual.
    """
    bound = values(statements).values()
    names = {v.text.strip("@()") for v in bound if isinstance(v, Reference)}
    return [
        s._replace(scope="") if getattr(s, "scope", "") and is_shipped(s) else s
        for s in statements
        if not (getattr(s, "scope", "") and is_shipped(s) and s.scope not in names)
    ]


def where(statement: Statement) -> str:
    source, line = statement.location.filename, statement.location.line_num
    return f"{source}, line {line}" if Path(source).is_file() else source
