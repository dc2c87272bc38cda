"""Start each backend under two releases, compare them within a budget, and sum up."""

from __future__ import annotations

import contextlib
import functools
import itertools
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.utils import canonicalize_name

from difftest.backends.specs import Command, command_in, label_of
from difftest.campaign.outcomes.diff import Diff, Difference, cases_to_compare
from difftest.campaign.result import CLEAN, FOUND, INTERRUPTED, TROUBLE
from difftest.campaign.session import Session
from difftest.campaign.setup import limits_of
from difftest.campaign.timing import Deadlines, Timetable
from difftest.case.space import check_where
from difftest.errors import DifftestError, InvalidInput
from difftest.findings.outcome import REFUSED, UNSTEADY
from difftest.judging.verdict import FAILED, PASSED
from difftest.runtime.environments.overlays import parse_request
from difftest.runtime.generator import Generator
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.worker import Stopped


@dataclass
class BackendDiff:
    differences: list[Difference] = field(default_factory=list)
    alike: Mapping[str, int] = field(default_factory=dict)  # the other cases, by their outcome on both sides
    base_versions: Mapping[str, str] = field(default_factory=dict)
    head_versions: Mapping[str, str] = field(default_factory=dict)
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        counts = {name: self.alike.get(name, 0) for name in (PASSED, FAILED, REFUSED, UNSTEADY)}
        return {
            "cases": sum(counts.values()) + sum(one.cases for one in self.differences),
            **counts,
            **{name: getattr(self, name) for name in ("base_versions", "head_versions", "error")},
        }


@dataclass
class DiffResult:
    seed: int
    base: Sequence[str]
    backends: dict[str, BackendDiff] = field(default_factory=dict)
    interrupted: bool = False

    @property
    def differences(self) -> list[tuple[str, Difference]]:
        return [(name, one) for name, backend in self.backends.items() for one in backend.differences]

    @property
    def exit_status(self) -> int:
        if self.interrupted:
            return INTERRUPTED
        if any(backend.error for backend in self.backends.values()):
            return TROUBLE
        return FOUND if any(one.change.is_regression for _, one in self.differences) else CLEAN

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "backends": {name: backend.to_dict() for name, backend in self.backends.items()},
            "differences": [{"backend": name, **one.to_dict()} for name, one in self.differences],
        }


def compare_releases(
    session: Session,
    specs: Sequence[str],
    base: Sequence[str],
    base_command: Command | None,
    lenient_time: bool,
    on_found: Callable[[str, Difference], None],
) -> DiffResult:
    """Ctrl-C and SIGTERM end it with a result."""
    settings = session.settings
    check_where(settings.where)
    replaced = {_package(request) for request in base}
    kept = (request for request in settings.overlays if _package(request) not in replaced)
    before = session.changed(overlays=(*base, *kept))
    targets = {spec: [before.target(_base_of(spec, base_command)), session.target(spec)] for spec in specs}
    result = DiffResult(settings.seed_or_random(), [*base, *([base_command.text] if base_command else [])])
    timetable = Timetable(settings.max_time, lenient_time, backends=1)
    for turns_left, spec in zip(range(len(specs), 0, -1), specs, strict=True):
        with (
            Pool(settings.workers or 2, limits_of(settings), session.progress) as pool,
            contextlib.ExitStack() as stack,
        ):
            for number in (signal.SIGINT, signal.SIGTERM):
                stop = signal.signal(number, lambda *_, pool=pool: setattr(pool, "stopped", True))
                stack.callback(signal.signal, number, stop)
            sides, deadlines = [Runner(pool, one) for one in targets[spec]], timetable.for_backend(turns_left)
            name = label_of(spec)
            try:
                diff = _compared(sides, session, result.seed, deadlines, on_found)
                result.backends[diff.head.name] = _summed_up(diff)
            except Stopped:
                result.backends[name] = BackendDiff(error=f"{name} was still warming up. Raise --max-time.")
            except DifftestError as error:
                result.backends[name] = BackendDiff(error=str(error))
            if pool.stopped:
                result.interrupted = True
                break
    return result


def _base_of(spec: str, base_command: Command | None) -> str:
    """Two builds of a program go by one name, so that their versions stand side by side."""
    if not base_command:
        return spec
    return replace(base_command, name=(command_in(spec) or base_command).name).spec


def _package(request: str) -> str:
    try:
        return canonicalize_name(parse_request(request).package)
    except InvalidInput as error:
        raise InvalidInput(str(error).replace("--with", "--base")) from None


def _compared(
    sides: Sequence[Runner],
    session: Session,
    seed: int,
    deadlines: Deadlines,
    on_found: Callable[[str, Difference], None],
) -> Diff:
    for name, side in zip(("Under --base, ", ""), sides, strict=True):
        side.account.deadline = deadlines.warm_up
        try:
            side.start()
        except DifftestError as error:
            raise DifftestError(f"{name}{error}") from None
        side.account.active = False  # the two wait for each other, so neither need keep its turn
    head, settings = sides[-1], session.settings
    diff = Diff(sides[0], head, functools.partial(on_found, head.name))
    with Generator() as generator:
        cases = cases_to_compare(sides, head.space.read_where(settings.where), generator, seed)
        until = deadlines.once_judging().new_cases if deadlines.lenient else deadlines.new_cases
        diff.run(itertools.islice(cases, settings.max_cases), until)
    return diff


def _summed_up(diff: Diff) -> BackendDiff:
    error = f"No case of {diff.head.name} could be compared. Raise --max-time, or widen --where."
    sides = diff.base.versions, diff.head.versions
    return BackendDiff(diff.differences, diff.counts, *sides, None if diff.compared else error)
