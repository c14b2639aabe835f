"""Lists a sweep's jobs, and refuses what can be seen to be wrong without a backend."""

import importlib.util
import itertools
import re
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import gymnasium

from dopamine_like.environments import factory, names
from dopamine_like.environments.game_sets import GAME_SETS
from dopamine_like.errors import UserError, suggest
from dopamine_like.experiment import gin_source
from dopamine_like.experiment.gin_source import Statement
from dopamine_like.sweeps import naming
from dopamine_like.sweeps.job import Job, digest
from dopamine_like.sweeps.vary import Variant


def jobs(
    base_dir: Path,
    envs: Sequence[str],
    seeds: Sequence[str],
    gin_files: Sequence[str],
    gin_bindings: Sequence[str],
    variants: Sequence[Variant],
    trust_code: bool,
) -> list[Job]:
    """Seeds change slowest, so that a sweep cut short has one run of everything."""
    environments: list[str | None] = [
        _checked(e) for env in envs for e in GAME_SETS.get(env, [env])
    ]
    configs = [(variant, *_config(variant, gin_files, gin_bindings)) for variant in variants]
    by_name = {}
    for seed, env, (variant, files, bindings, statements) in itertools.product(
        _seeds(seeds), environments or [None], configs
    ):
        values = gin_source.values(statements)
        if not (environment := env or values.get("Runner.environment")):
            raise UserError("Say what to train on, with --envs=Pong,Breakout for example.")
        environment = names.canonical(str(environment))
        family = "Atari" if names.atari_game(environment) else environment
        imports = [s.module for s in statements if not gin_source.is_binding(s)]
        name = naming.run_name(environment, variant.gin_files, variant.values, seed)
        by_name[name] = Job(
            base_dir,
            name,
            env,
            seed,
            files,
            bindings,
            trust_code,
            varied=variant.as_text(),
            setup=digest((family, imports, sorted(values.items()))),
            size=digest((family, [item for item in values.items() if not _is_fraction(item[1])])),
        )
    return list(by_name.values())


def _config(
    variant: Variant, gin_files: Sequence[str], gin_bindings: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...], list[Statement]]:
    """Returns the files and bindings for `train`, and all that they say."""
    files = variant.files_with(gin_files)
    texts = [*gin_bindings, *(f"{key}={value!r}" for key, value in variant.values.items())]
    in_files = [s for name in files for s in gin_source.from_file(gin_source.find(name, Path()))]
    bound = [s for text in texts for s in gin_source.from_text(text, "gin_bindings")]
    read = repr([s.value for s in in_files + bound if gin_source.is_binding(s)])
    for key in variant.values:
        # To Gin, a name without a dot is a macro, and one that nothing reads is no error.
        if "." not in key and not re.search(rf"%{re.escape(key)}\b", read):
            raise UserError(
                f"--vary takes Name.parameter, gin_files or a macro that the config reads, "
                f"not {key}.{suggest(key, ['gin_files'])}"
            )
    return tuple(files), tuple(map(_on_one_line, bound)), in_files + bound


def _on_one_line(statement: Statement) -> str:
    if gin_source.is_binding(statement):
        return f"{gin_source.key(statement)}={statement.value!r}"
    return statement.format()


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _seeds(texts: Sequence[str]) -> list[int]:
    if not texts or not all(text.strip().isdecimal() for text in texts):
        raise UserError(f"--seeds takes whole numbers, such as 0,1,2, not {','.join(texts)!r}.")
    return [int(text) for text in texts]


def _checked(env: str) -> str:
    """Looks for a user's module without running it: it may be slow, or import a backend."""
    if names.atari_game(env) or env in gymnasium.registry:
        return names.canonical(env)
    if ":" in env and (module := re.split("[.:]", env)[0]):
        if module == "__main__":
            raise UserError(f"Runs are other processes, so move {env} to a module of its own.")
        path = [*sys.path, str(Path.cwd())]
        if not (importlib.util.find_spec(module) or PathFinder.find_spec(module, path)):
            raise UserError(f"Cannot import the environment {env}: no module is named {module}.")
    elif re.fullmatch(r"(?i)(atari|nature)\w*", env):
        raise UserError(f"The sets of games are {', '.join(GAME_SETS)}, and {env} is not one.")
    else:
        factory.find(env, {})().close()  # It explains what is wrong.
    return env
