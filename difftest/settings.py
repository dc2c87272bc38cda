"""Settings: `difftest.toml`, or `[tool.difftest]` in `pyproject.toml`, under the flags' names. Flags win."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from difftest.backends.specs import EXPORTERS, command_in, command_specs, with_files_from, with_via
from difftest.case.kinds import known_value, whole_number
from difftest.errors import InvalidInput, suggest
from difftest.files import naming, read_toml

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_OF_A_COMMAND = ("command", "name")  # together they make one more backend
_BYTES = {"m": 2**20, "mb": 2**20, "g": 2**30, "gb": 2**30}


@dataclass(frozen=True)
class Settings:
    backend: tuple[str, ...] = ()
    max_cases: int | None = None
    max_time: float | None = None
    seed: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    where: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    timeout: float | None = None
    warm_up_timeout: float | None = None
    max_memory: int | None = None
    env: str | None = None
    overlays: tuple[str, ...] = ()  # --with
    environments: Mapping[str, str] = field(default_factory=dict)  # the user's own interpreters, by name
    state: Path = Path(".difftest")
    out: Path = Path("reports")
    baseline: Path = Path("difftest-baseline.toml")
    fail_on: str = "any"
    import_paths: tuple[str, ...] = ()  # no user's setting: pytest's folders, or those of an earlier launch

    def with_flags(self, flags: Mapping[str, Any], prefix: str = "--") -> Settings:
        """These settings, with each flag that was given in place of its setting."""
        given = {name: value for name, value in flags.items() if value is not None and value != ()}
        parsed = {name: _PARSERS[name](prefix + key_of(name), value) for name, value in given.items()}
        return dataclasses.replace(self, **_routed(parsed, self.backend))

    def seed_or_random(self) -> int:
        return secrets.randbelow(2**31) if self.seed is None else self.seed


def _routed(values: dict[str, Any], otherwise: tuple[str, ...] = ()) -> dict[str, Any]:
    """With `via` as a part of each backend's spec."""
    if not (exporter := values.pop("via", None)):
        return values
    if not (specs := values.get("backend", otherwise)):
        raise InvalidInput("--via needs a backend to hand the graph to. Name one with -b or --command.")
    return values | {"backend": tuple(with_via(spec, exporter) for spec in specs)}


def key_of(name: str) -> str:
    return "with" if name == "overlays" else name.replace("_", "-")


def load_settings(start: Path | None = None) -> Settings:
    """The settings of the nearest folder that has any, from `start` up to the root of its repository."""
    start = (start or Path()).absolute()
    for folder in (start, *start.parents):
        for path in (folder / "difftest.toml", folder / "pyproject.toml"):
            with naming(path):
                if (table := _table(path)) is not None:
                    return _from_table(table, Path() if folder == Path.cwd() else folder)
        if (folder / ".git").exists():
            break
    return Settings()


def _table(path: Path) -> Any:
    if not path.is_file():
        return None
    document = read_toml(path)
    tool = document.get("tool")
    table = tool.get("difftest") if isinstance(tool, dict) else None
    return document if table is None and path.name == "difftest.toml" else table


def _from_table(table: Any, folder: Path) -> Settings:
    if not isinstance(table, dict):
        raise InvalidInput("tool.difftest must be a table. Start it with the line [tool.difftest].")
    names = {key_of(name): name for name in (*_PARSERS, *_OF_A_COMMAND)}
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = names.get("backend" if key == "backends" else key.replace("_", "-"))
        if name is None:
            raise InvalidInput(f"There is no setting {key!r}. {suggest(key, names)}")
        if name in values:
            raise InvalidInput(f"{key_of(name)} is set twice, in two spellings. Keep one.")
        values[name] = _PARSERS.get(name, _listed)(key, value)
    if commands := command_specs(*(values.pop(name, ()) for name in _OF_A_COMMAND)):
        values["backend"] = (*values.get("backend", ()), *commands)
    return _relative_to(Settings(**_routed(values)), folder)


def _relative_to(settings: Settings, folder: Path) -> Settings:
    """Paths in a settings file start from its folder."""

    def path(text: str) -> str:
        return (
            str(folder / os.path.expanduser(text))
            if folder != Path() and ("/" in text or ".py:" in text or (folder / text).exists())
            else text
        )

    def backend(spec: str) -> str:
        if command_in(spec):
            return spec if folder == Path() else with_files_from(spec, [folder])
        return path(spec) if ".py:" in spec else spec

    paths = {name: folder / value for name, value in vars(settings).items() if isinstance(value, Path)}
    overlays = (request.partition("@") for request in settings.overlays)
    return dataclasses.replace(
        settings,
        backend=tuple(map(backend, settings.backend)),
        overlays=tuple(name + at + (where and path(where)) for name, at, where in overlays),
        environments={name: path(python) for name, python in settings.environments.items()},
        env=settings.env and (path(settings.env) if "/" in settings.env else settings.env),
        **paths,  # type: ignore[arg-type]
    )


def _quantity(name: str, value: Any, units: Mapping[str, int], example: str) -> float:
    text = str(value).strip().lower()
    parts = re.findall(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", text) if re.fullmatch(r"[\d.a-z ]+", text) else []
    whole = "".join(number + unit for number, unit in parts) == text.replace(" ", "")
    bare_part = len(parts) > 1 and any(not unit for _, unit in parts)
    if whole and not bare_part and all(unit in units for _, unit in parts):
        total = sum(float(number) * units[unit] for number, unit in parts)
        if 0 < total < math.inf:
            return total
    raise InvalidInput(f"{name} must be {example}, not {value!r}.")


def _duration(name: str, value: Any) -> float:
    return _quantity(name, value, _SECONDS, "a time above zero, such as 90, 90s, 10m or 1h30m")


def _count(minimum: int) -> Callable[[str, Any], int]:
    def parse(name: str, value: Any) -> int:
        is_digits = isinstance(value, str) and re.fullmatch(r"\d{1,40}", value.strip())
        return whole_number(name, int(value) if is_digits else value, minimum)

    return parse


def _text(name: str, value: Any) -> str:
    if not isinstance(value, (str, Path)) or not str(value).strip():
        raise InvalidInput(f"{name} must be text that is not empty, not {value!r}.")
    if re.search(r"[\x00-\x09\x0b\x0c\x0e-\x1f]", str(value)):
        raise InvalidInput(f"{name} holds a control character: {value!r}. Write a path with /, not with \\.")
    return str(value)


def _listed(name: str, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (list, tuple)) else (value,)


def _texts(name: str, value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_text(name, item) for item in _listed(name, value)))


def _path(name: str, value: Any) -> Path:
    return Path(os.path.expanduser(_text(name, value)))  # unlike Path's, it leaves an unknown ~name alone


def _interpreters(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise InvalidInput(
            f'{name} must be a table such as {{mine = "build/venv/bin/python"}}, not {value!r}.'
        )
    return {key: _text(f"{name}.{key}", python) for key, python in value.items()}


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "backend": _texts,
    "via": lambda name, value: known_value(name, value, EXPORTERS),
    "max_cases": _count(1),
    "max_time": _duration,
    "seed": _count(0),
    "workers": _count(1),
    "scheduler": _text,
    "where": _texts,
    "require": _texts,
    "timeout": _duration,
    "warm_up_timeout": _duration,
    "max_memory": lambda name, value: int(_quantity(name, value, _BYTES, "a size such as 500MB or 4GB")),
    "env": _text,
    "overlays": _texts,
    "environments": _interpreters,
    "state": _path,
    "out": _path,
    "baseline": _path,
    "fail_on": lambda name, value: known_value(name, value, ("any", "new")),
}
