"""Options that several commands take. Their values are checked by `Settings`, like those of a file."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from difftest.case import Case
    from difftest.settings import Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combined(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


state_option = click.option(
    "--state", metavar="DIR", help="Where runs and findings are kept.  [default: .difftest]"
)
baseline_option = click.option(
    "--baseline", metavar="FILE", help="The list of known bugs.  [default: difftest-baseline.toml]"
)
json_option = click.option(
    "--json",
    "json_path",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Also write the result as JSON.",
)
require_option = click.option(
    "--require",
    metavar="CONDITION",
    multiple=True,
    help="Like --where, but overrides `supports` and takes a refusal as a failure.",
)


def _folded_into_specs(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def folded(
        backend: tuple[str, ...],
        command: tuple[str, ...],
        name: tuple[str, ...],
        via: str | None,
        **flags: Any,
    ) -> Any:
        from difftest.backends.specs import command_specs
        from difftest.settings import load_settings

        specs = (*backend, *command_specs(command, name))
        if via:
            specs = load_settings().with_flags({"backend": specs, "via": via}).backend
        return function(backend=specs, **flags)

    return folded


backend_options = combined(
    click.option(
        "-b",
        "--backend",
        metavar="BACKEND",
        multiple=True,
        help="A built-in name, file.py:function or module:function.",
    ),
    click.option(
        "--command",
        metavar="TEXT",
        multiple=True,
        help="A program to test, as in './my-runtime {model} {inputs} {outputs}'.",
    ),
    click.option(
        "--name", metavar="NAME", multiple=True, help="What to call that command.  [default: its program's]"
    ),
    click.option(
        "--via",
        metavar="EXPORTER",
        help="Give an ONNX backend the graphs of a real exporter: dynamo, torchscript or tf2onnx.",
    ),
    click.option(
        "--timeout", metavar="TIME", help="The limit per case.  [default: 30s, plus 1s per cell step]"
    ),
    click.option(
        "--warm-up-timeout", metavar="TIME", help="The limit for starting a worker.  [default: 10m]"
    ),
    click.option("--max-memory", metavar="SIZE", help="The memory that one case may take.  [default: 4GB]"),
    click.option(
        "--env", metavar="NAME", help="Run the backend in a side environment, or under another Python."
    ),
    click.option(
        "--with",
        "overlays",
        metavar="NAME==VERSION|NAME@PATH",
        multiple=True,
        help="Lay another release or a checkout over its environment.",
    ),
    state_option,
    click.option("-v", "--verbose", is_flag=True, help="At the end, give the time of each step and stage."),
    _folded_into_specs,
)
inputs_option = click.option(
    "--inputs",
    metavar="FILE.npz",
    type=click.Path(path_type=Path),
    help="Arrays under the model's input names.  [default: generated]",
)
against_option = click.option(
    "--against",
    metavar="BACKEND",
    help="The backend to trust.  [default: ONNX Runtime without optimisation, or the model's own framework]",
)
call_options = combined(
    inputs_option,
    click.option(
        "--carry", metavar="OUT=IN", multiple=True, help="Give each call an output of the one before."
    ),
    click.option(
        "--chunks",
        metavar="N",
        type=click.IntRange(1, 100_000),
        help="How many calls to make.  [default: 2, or 100 with --carry]",
    ),
    click.option(
        "--option",
        metavar="NAME=VALUE",
        multiple=True,
        help="Set an option of the backend.  [default: its own default, and also its library's]",
    ),
    against_option,
)
case_argument = click.argument("case_path", metavar="CASE.json", type=click.Path(path_type=Path))


def named_backends(settings: Settings) -> tuple[str, ...]:
    if not settings.backend:
        raise click.UsageError(
            "Name a backend with -b, or a program with --command. "
            "`difftest backends` lists the built-in ones."
        )
    return settings.backend


def read_case(path: Path) -> Case:
    """The case in a file, or in an exported report's folder."""
    from difftest.case import Case
    from difftest.errors import InvalidInput
    from difftest.files import naming, read_text
    from difftest.usermodel.opening import names_a_model

    path = path / "case.json" if path.is_dir() else path
    with naming(path):
        if names_a_model(path):
            raise InvalidInput(
                "This is a model, not a case. Give it to `difftest compare` or `difftest shrink`."
            )
        return Case.from_json(read_text(path))
