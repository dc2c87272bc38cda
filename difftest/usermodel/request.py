"""`Request`: what a user asks of `compare`, on the command line or in a pytest file."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from difftest.backends.catalogue import BUILT_IN, starting_from
from difftest.campaign.session import Session
from difftest.errors import InvalidInput
from difftest.files import naming
from difftest.judging.loss import MOST_LOSS
from difftest.modelfiles.sample import TFLITE
from difftest.runtime.environments.choose import availability
from difftest.settings import Settings
from difftest.usermodel.examination import AgainstRecord, Examination
from difftest.usermodel.export_check import AgainstOriginal
from difftest.usermodel.export_ports import ExportPorts
from difftest.usermodel.opening import (
    LITERT,
    NEVER,
    WHERE_INSTALLED,
    check_export,
    check_not_tflite,
    opened,
    source_of,
)
from difftest.usermodel.record import Record
from difftest.usermodel.workloads import Wanted, workloads_of
from difftest.usermodel.yardstick import Yardstick


class Request(NamedTuple):
    model: str
    exported: str | None = None
    expected: Path | None = None
    wanted: Wanted = Wanted()
    against: str | None = None
    match: Sequence[str] = ()
    max_loss: str | float | None = None

    @property
    def tested(self) -> str:
        """The model that the backends get."""
        return self.exported or self.model

    def backends(self, named: Sequence[str], settings: Settings) -> list[str]:
        """Those that are named; or else each that is installed, and takes the model as it is."""
        with naming(self.tested):
            source = source_of(self.tested)
        if source == TFLITE:
            if others := [name for name in named if name not in ("litert", "tflite")]:
                raise InvalidInput(
                    f"A .tflite file runs on LiteRT, not on {others[0]}. Leave that backend out."
                )
            return [LITERT]
        installed = (
            name for name in starting_from(source) if availability(BUILT_IN[name], settings.environments)[0]
        )
        if not (specs := list(named) or [name for name in installed if not name.endswith("-int8")]):
            raise InvalidInput(f"No backend for {self.tested} is installed. `difftest backends` lists them.")
        return specs

    def check(self) -> None:
        if self.expected and (self.exported or any(self.wanted) or self.against):
            raise InvalidInput(
                "A record has the inputs and says what is expected. Beside --expected, name one model, "
                "and leave out --inputs, --carry, --chunks and --against."
            )
        if self.match and not (self.exported or self.expected):
            raise InvalidInput("--match pairs the names of two models. Name the export too, or leave it out.")
        if self.exported:
            check_export(self.exported)
        elif not self.expected:
            check_not_tflite(self.model)
        _share(self.max_loss)

    @contextlib.contextmanager
    def examination(self, session: Session) -> Iterator[Examination]:
        """Call `check` first."""
        yardstick = Yardstick(most_loss=_share(self.max_loss), has_real_inputs=bool(self.wanted.inputs))
        if self.expected:
            record = Record(self.expected)
            with opened(self.model, session, runs=NEVER) as model:
                with naming(f"{self.model} against {self.expected}"):
                    examination = AgainstRecord(model, self.expected, record, self.match, yardstick.most_loss)
                yield examination
        elif self.exported:
            with (
                opened(self.exported, session, runs=WHERE_INSTALLED) as export,
                opened(self.model, session, self.against) as original,
            ):
                ports = ExportPorts(original, export, self.exported, self.wanted, self.match)
                with naming(self.exported):
                    against_original = AgainstOriginal(ports, export, yardstick, session)
                yield against_original
        else:
            with opened(self.model, session, self.against) as model:
                yield Examination(model, list(workloads_of(model, self.wanted)), yardstick)


def _share(given: str | float | None) -> float:
    text = str(MOST_LOSS if given is None else given).strip()
    with contextlib.suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < share < 1 or (text.endswith("%") and 0 < share < float("inf")):
            return share
    raise InvalidInput(
        f"--max-loss takes a percentage such as 5%, or a share below 1 such as 0.05, not {text!r}."
    )
