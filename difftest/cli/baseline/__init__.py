"""`difftest baseline`."""

import click

from difftest.cli.baseline.add import add
from difftest.cli.baseline.prune import prune
from difftest.cli.baseline.record import record


@click.group(commands=[add, record, prune])
def baseline() -> None:
    """Keep the committed list of known bugs, and the record of what each case does."""
