"""The process that generates a campaign's cases. Its fixed imports make a seed mean the same every time."""

from __future__ import annotations

import sys
from functools import lru_cache
from multiprocessing.connection import Connection

import hypothesis

from difftest.case import Case
from difftest.errors import InvalidInput
from difftest.files import parse_json
from difftest.space import Space
from difftest.strategies.building import cases_in
from difftest.worker.protocol import receive, send


def sample(strategy: hypothesis.strategies.SearchStrategy[Case], seed: int, count: int) -> list[Case]:
    """Up to `count` distinct cases. The test only collects, so no failure can cut generation short."""
    drawn: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(case: Case) -> None:
        drawn.append(case)

    collect()
    return list(dict.fromkeys(drawn))


@lru_cache(maxsize=64)
def _strategy(space: str) -> hypothesis.strategies.SearchStrategy[Case]:
    return cases_in(Space.from_dict(parse_json(space)))


def serve(connection: Connection) -> None:
    # Hypothesis draws constants that it finds in source files outside site-packages. Without their
    # paths, a checkout and an installed copy generate the same cases.
    for name, module in list(sys.modules.items()):
        if name == "__main__" or name.partition(".")[0] == "difftest":
            vars(module).pop("__file__", None)
    while True:
        request, _ = receive(connection)
        try:
            cases = sample(_strategy(request["space"]), request["seed"], request["count"])
            send(connection, {"cases": [case.to_dict() for case in cases]})
        except InvalidInput as error:
            send(connection, {"error": str(error)})
