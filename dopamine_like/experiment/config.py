"""Puts Gin statements into force, and refuses those that are wrong or would do nothing."""

import contextlib
import inspect
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gin
import numpy as np

import dopamine_like.agents
import dopamine_like.experiment.run  # noqa: F401  These register what configs refer to.
from dopamine_like import catalogue, settings, user_code
from dopamine_like.environments import factory
from dopamine_like.errors import UserError, suggest
from dopamine_like.experiment import gin_source
from dopamine_like.experiment.gin_source import Names, Statement, listed

_OWN_SOURCE = "the defaults"


def files(names: Names) -> list[Statement]:
    paths = [gin_source.find(name, beside=Path()) for name in listed(names)]
    return [statement for path in paths for statement in gin_source.from_file(path)]


def bindings(texts: Names) -> list[Statement]:
    return [s for text in listed(texts) for s in gin_source.from_text(text, "gin_bindings")]


def arguments(**named: tuple[str, Any]) -> list[Statement]:
    """Turns a call's arguments, each as `name=(binding, value)`, into bindings. None is unset."""
    return [
        statement
        for name, (key, value) in named.items()
        if value is not None
        # NumPy's numbers print as literals only once they are Python's.
        for statement in gin_source.from_text(f"{key} = {np.asarray(value).tolist()!r}", name)
    ]


def defaults(text: str) -> list[Statement]:
    """Returns statements that, like a shipped config's, need not have an effect."""
    return list(gin_source.from_text(text, _OWN_SOURCE))


def not_users(statements: Iterable[Statement]) -> list[Statement]:
    return [s._replace(location=s.location._replace(filename=_OWN_SOURCE)) for s in statements]


@contextlib.contextmanager
def in_force(statements: Sequence[Statement]) -> Iterator[None]:
    """Gin's state is global, so it is cleared both before and after."""
    gin.clear_config()
    try:
        statements = gin_source.for_this_family(
            [*defaults("Runner.agent = @DQNAgent"), *statements]
        )
        # The environment's module may hold configurables of its own.
        if isinstance(name := gin_source.values(statements).get("Runner.environment"), str):
            factory.module_of(name)
        for statement in statements:
            _apply(statement)
        for binding in _final_bindings(statements).values():
            _conform(binding)
        yield
    finally:
        gin.clear_config()


def operative_text(without: Collection[str] = ()) -> str:
    """Returns every value that has been read so far, defaults included."""
    text = gin.operative_config_str(max_line_length=100)
    lines = [*text.splitlines(keepends=True), *_still_to_be_read(text)]
    return "".join(line for line in lines if line.partition(" = ")[0] not in without)


def check_all_used(statements: Sequence[Statement], idle: dict[str, str]) -> None:
    """Call this once all is built. Shipped configs also hold values for other domains.

    Args:
        idle: Bindings that were read, yet do nothing, each with the reason.
    """
    used = _final_bindings(defaults(operative_text(without=idle)))
    for identity, binding in _final_bindings(statements).items():
        if identity not in used and is_users(binding):
            key = gin_source.key(binding)
            nearest = suggest(key, map(gin_source.key, used.values()))
            reason = idle.get(key, f"nothing here reads it.{nearest}")
            raise UserError(f"{gin_source.where(binding)}: {key} has no effect, since {reason}")


def check_switches_apply(names: Sequence[str]) -> None:
    """Call this once all is built. A switch may be for other agents than this one."""
    used = _final_bindings(defaults(operative_text()))
    for name in names:
        if catalogue.kind(name) == "switch":
            own = _final_bindings(s for s in files(name) if s.selector != "Runner")
            if used.keys().isdisjoint(own):
                agent = gin.query_parameter("Runner.agent").selector
                raise UserError(f"The switch {name} has no effect on {agent}.")


def is_users(statement: Statement) -> bool:
    return statement.location.filename != _OWN_SOURCE and not gin_source.is_shipped(statement)


def default_of(key: str) -> Any:
    """Returns the value that a parameter has unless it is bound."""
    selector, _, name = key.rpartition(".")
    try:
        return inspect.signature(gin.get_configurable(selector)).parameters[name].default
    except (KeyError, ValueError):
        return inspect.Parameter.empty


def _still_to_be_read(operative: str) -> Iterator[str]:
    """Yields bindings of the user's own code, which may not be called until training is under way.

    That is any configurable in a module that the experiment takes an environment or a part from.
    """
    values = gin_source.values(defaults(operative))
    parts = [v.text for v in values.values() if isinstance(v, gin_source.Reference)]
    modules = {_module(part.strip("@()")) for part in parts if part.startswith("@")}
    modules.add(str(values.get("Runner.environment")).rpartition(":")[0])
    called = {key.rpartition(".")[0] for key in values}
    for binding in _final_bindings(defaults(gin.config_str())).values():
        if binding.arg_name and not binding.scope and binding.selector not in called:
            module = _module(binding.selector)
            if module in modules and not module.startswith("dopamine_like."):
                yield f"{gin_source.key(binding)} = {binding.value!r}\n"


def _module(selector: str) -> str:
    return gin.get_configurable(selector.rpartition("/")[2]).__module__


def _apply(statement: Statement) -> None:
    where = gin_source.where(statement)
    if not gin_source.is_binding(statement):
        if statement.module.startswith("__gin__"):
            raise UserError(f"{where}: dynamic registration is not supported.")
        if statement.module.partition(".")[0] == "dopamine" or statement.module.startswith(
            "gin.tf"
        ):
            raise UserError(
                f"{where}: {statement.module} is for Dopamine's own agents. The page "
                "docs/dopamine.md, in dopamine-like's source, maps its names to the ones here."
            )
        user_code.look_in_working_folder()
        try:
            gin.parse_config(statement.format())
        except ImportError as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{where}: cannot import {statement.module}: {cause}.") from error
        return
    key = gin_source.key(statement)
    try:
        gin.parse_config(f"{key} = {statement.value!r}")
    except (ValueError, KeyError, SyntaxError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{where}: {cause}{suggest(key, _known_keys() - {key})}") from error


def _known_keys() -> set[str]:
    return {
        f"{configurable.name}.{parameter}"
        # Gin has no public list of its configurables.
        for _, configurable in gin.config._REGISTRY.items()
        for parameter in inspect.signature(configurable.wrapped).parameters
    }


def _final_bindings(statements: Iterable[Statement]) -> dict[Any, Statement]:
    """Returns the last binding of each parameter or macro, under one spelling of its name."""
    return {
        gin.config.ParsedBindingKey.parse(gin_source.key(s)).scope_selector_arg
        if s.arg_name
        else gin_source.key(s): s
        for s in filter(gin_source.is_binding, statements)
    }


def _conform(binding: Statement) -> None:
    """Checks a value against its parameter's annotation, and rebinds it as that type."""
    if not binding.arg_name:
        return
    key, where = gin_source.key(binding), gin_source.where(binding)
    parameters = inspect.signature(gin.get_configurable(binding.selector)).parameters
    if binding.arg_name not in parameters:
        return
    value, macros = gin.query_parameter(key), []
    while isinstance(value, gin.config.ConfigurableReference):
        if value.configurable.selector != "gin.macro":
            function = value.scoped_configurable_fn
            value = settings.Call(value.configurable.wrapped) if value.evaluate else function
            break
        if repr(value) in macros:
            raise UserError(f"{where}: the macro {value} is defined by itself.")
        macros.append(repr(value))
        try:
            value = gin.query_parameter(repr(value))
        except ValueError as error:
            raise UserError(f"{where}: the macro {value} is not defined.") from error
    try:
        conformed = settings.conform(value, parameters[binding.arg_name].annotation)
    except settings.MismatchError as expected:
        raise UserError(f"{where}: {key} must be {expected}, not {binding.value!r}.") from None
    if type(conformed) in (int, float, tuple):
        gin.bind_parameter(key, conformed)
