"""How a backend is named. Its *spec* is a name, `file.py:function`, `module:function`, or a command.

Each may end in `+` and an exporter's name, for the route from that exporter into the backend.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from difftest.errors import InvalidInput

EXAMPLE_COMMAND = "./my-runtime {model} {inputs} {outputs}"
EXPORTERS = ("dynamo", "torchscript", "tf2onnx")
_PLACEHOLDER = re.compile(r"\{(model|inputs|outputs)\}")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")


def check_name(name: object) -> None:
    """A name becomes part of a folder's name and of shell commands."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.+-]*", name)):
        raise InvalidInput(f"The backend name {name!r} may hold only letters, digits and . _ + -")


def program_name(words: Sequence[str]) -> str:
    """That of the script, where an interpreter runs one. It must be the same on every machine."""
    script = next((word for word in words if word.endswith(_SCRIPTS)), None)
    name = Path(script).stem if script else Path(words[0]).name
    return re.sub(r"[^\w.+-]", "_", name).lstrip(".+-") or "program"


@dataclass(frozen=True)
class Command:
    """A converter that is a program, as `--command` gives it."""

    name: str
    words: tuple[str, ...]

    @classmethod
    def parse(cls, text: object, name: str | None = None) -> Command:
        if not isinstance(text, str) or "\0" in text:
            raise InvalidInput(f"A command must be text such as {EXAMPLE_COMMAND!r}, not {text!r}.")
        try:
            words = shlex.split(text.replace("\\\n", ""))
        except ValueError as error:
            raise InvalidInput(
                f"The command {text!r} cannot be split into words: {error}. Quote it as for a shell."
            ) from None
        if missing := [one for one in ("{model}", "{inputs}", "{outputs}") if one not in text]:
            raise InvalidInput(
                f"The command {text!r} lacks {' and '.join(missing)}. Write it like {EXAMPLE_COMMAND!r}."
            )
        check_name(name := program_name(words) if name is None else name)
        return cls(name, tuple(words))

    @property
    def text(self) -> str:
        plain = (_PLACEHOLDER.sub("_", word) for word in self.words)
        return " ".join(
            word if shlex.quote(bare) == bare else shlex.quote(word)
            for word, bare in zip(self.words, plain, strict=True)
        )

    @property
    def spec(self) -> str:
        """The flags that name it, so that a message can quote it like any other spec."""
        return shlex.join(["--name", self.name, "--command", self.text])

    def filled(self, paths: Mapping[str, object]) -> list[str]:
        words = (os.path.expanduser(word) if word.startswith("~/") else word for word in self.words)
        return [_PLACEHOLDER.sub(lambda found: str(paths[found[1]]), word) for word in words]

    def with_paths(self, located: Callable[[str], Path | None]) -> Command:
        """`located` gives the file that a word names, if any. A bare program is left to the PATH."""

        def moved(place: int, word: str) -> str:
            path = located(word) if (place or "/" in word) and not os.path.isabs(word) else None
            return word if path is None else str(path) if "/" in str(path) or place else f"./{path}"

        return replace(self, words=tuple(moved(place, word) for place, word in enumerate(self.words)))


def command_specs(texts: Sequence[object], names: Sequence[str]) -> tuple[str, ...]:
    if names and len(names) != len(texts):
        raise InvalidInput("A name belongs to a command. Give one --name for each --command, or none.")
    return tuple(
        Command.parse(text, names[place] if names else None).spec for place, text in enumerate(texts)
    )


def command_in(spec: str) -> Command | None:
    if not spec.startswith("--name "):
        return None
    try:
        _, name, _, text = shlex.split(spec)
    except ValueError:
        return None
    return Command.parse(text, name)


def split_via(spec: str) -> tuple[str, str | None]:
    """The backend's own spec, and the exporter that comes before it, if any."""
    if command := command_in(spec):
        name, exporter = split_via(command.name)
        return replace(command, name=name).spec, exporter
    own, _, exporter = spec.rpartition("+")
    return (own, exporter) if own and exporter in EXPORTERS else (spec, None)


def with_via(spec: str, exporter: str) -> str:
    own, named = split_via(spec)
    if named not in (None, exporter):
        raise InvalidInput(f"{label_of(spec)} names its exporter already. Leave out --via {exporter}.")
    command = command_in(own)
    return replace(command, name=f"{command.name}+{exporter}").spec if command else f"{own}+{exporter}"


def flags_for(spec: str) -> list[str]:
    return shlex.split(spec) if command_in(spec) else ["-b", spec]


def label_of(spec: str) -> str:
    """What to call a backend until it has started."""
    return command.name if (command := command_in(spec)) else spec


def adapter_file(spec: str) -> str | None:
    source = spec.rpartition(":")[0]
    return source if source.endswith(".py") and not command_in(spec) else None


def with_files_from(spec: str, folders: Sequence[Path], shown: Callable[[Path], str] = str) -> str:
    """`spec`, with each file that it names taken from the first of `folders` that has it."""

    def located(word: str) -> Path | None:
        # A bare word that is also a folder's name is more likely a subcommand, as in `make build`.
        is_there = os.path.exists if "/" in word else os.path.isfile
        return next((Path(shown(folder / word)) for folder in folders if is_there(folder / word)), None)

    if command := command_in(spec):
        return command.with_paths(located).spec
    file = adapter_file(spec)
    return f"{path}{spec.removeprefix(file)}" if file and (path := located(file)) else spec
