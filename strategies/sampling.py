"""The process that generates a campaign's cases. Its fixed imports make a seed mean the same every time."""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from multiprocessing.connection import Connection

import hypothesis
from hypothesis import strategies as st

from difftest.case import Case
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.files import parse_json
from difftest.strategies.building import cases_in
from difftest.worker.protocol import receive, send

# Hypothesis follows each example with several near-copies of it, and each would cost a conversion. So a test
# gets two examples only: the simplest, which always comes first, and one that draws this many cases.
_CASES_PER_EXAMPLE = 20


def sample(strategy: st.SearchStrategy[Case], seed: int, count: int) -> list[Case]:
    """Up to `count` distinct cases, the simplest first. No failure can cut this short: it only collects."""
    drawn: list[Case] = []

    def collect(data: st.DataObject) -> None:
        is_simplest = not any(data.draw(st.binary(min_size=4, max_size=4)))
        drawn.extend(data.draw(strategy) for _ in range(1 if is_simplest else _CASES_PER_EXAMPLE))

    two_examples = hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    test = two_examples(hypothesis.given(st.data())(collect))
    for number in range(math.ceil(count / _CASES_PER_EXAMPLE)):
        before = len(drawn)
        hypothesis.seed(seed * count + number)(test)()
        if len(drawn) < before + _CASES_PER_EXAMPLE:  # or a run would test next to nothing, and pass
            raise InvalidInput(
                f"Hypothesis {hypothesis.__version__} drew too few cases. "
                "Run `pip install --upgrade hypothesis`, or ask for smaller sizes."
            )
    return list(dict.fromkeys(drawn))[:count]


@lru_cache(maxsize=64)
def _strategy(space: str) -> st.SearchStrategy[Case]:
    return cases_in(Space.from_dict(parse_json(space)))


def serve(connection: Connection) -> None:
    # Hypothesis draws constants that it finds in source files outside site-packages. Without their
    # paths, a checkout and an installed copy generate the same cases.
    for name, module in list(sys.modules.items()):
        if name == "__main__" or name.partition(".")[0] == "difftest":
            vars(module).pop("__file__", None)
    while True:
        request = receive(connection)
        try:
            cases = sample(_strategy(request["space"]), request["seed"], request["count"])
            send(connection, {"cases": [case.to_dict() for case in cases]})
        except hypothesis.errors.Unsatisfiable:
            send(connection, {"error": "Cases of these sizes are too large to draw. Ask for smaller ones."})
        except InvalidInput as error:
            send(connection, {"error": str(error)})
