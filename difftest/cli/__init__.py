"""The `difftest` command. Each command imports the core only when it runs, so that `--help` is quick."""

from __future__ import annotations

import io
import sys
import traceback
from typing import Any

import click

from difftest import __version__
from difftest.cli.backends import backends
from difftest.cli.baseline import baseline
from difftest.cli.bisect import bisect
from difftest.cli.check import check
from difftest.cli.compare import compare
from difftest.cli.corpus import corpus
from difftest.cli.diff import diff
from difftest.cli.env import env
from difftest.cli.export import export
from difftest.cli.fix import fix
from difftest.cli.inspect import inspect
from difftest.cli.replay import replay
from difftest.cli.report import merge, report
from difftest.cli.run import run, shrink
from difftest.errors import DifftestError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DifftestError as error:
            from difftest.cli.shared import complain

            complain(str(error))
            sys.exit(2)
        except KeyboardInterrupt:
            sys.exit(130)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception:  # Python's own status for this is 1, which would say that a bug was found
            traceback.print_exc()
            click.echo("This is an error in difftest itself, not a finding.", err=True)
            sys.exit(2)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="difftest")
def main() -> None:
    """Find, reduce and report bugs in converters of recurrent networks.

    Exit status: 0 clean, 1 a bug, 2 bad input or something that could not be tested, 130 interrupted.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character of a message


for _command in (
    *(run, diff, check, inspect, compare, fix, shrink, export, replay),
    *(bisect, baseline, report, merge, corpus, backends, env),
):
    main.add_command(_command)
