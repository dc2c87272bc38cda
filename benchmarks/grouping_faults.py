"""Planted causes for the yardstick of grouping. This file runs under the last release too.

Each function is one converter. It is given a case, and returns what each of its causes does to that case.
"""

from __future__ import annotations

import os
import random
import signal
from collections.abc import Callable
from typing import Any

import numpy as np

import difftest
from benchmarks.port import Port
from difftest.case import Case

SCENARIO = "DIFFTEST_BENCHMARK_SCENARIO"
BOTH = "bidirectional"
Effect = Callable[[Any, Any, Any], tuple[Any, Any, Any]]  # on y, h_n and c_n
Scenario = Callable[[Case], list[Effect | None]]  # where two causes meet, the later is the narrower one
SCENARIOS: dict[str, Scenario] = {}


def scenario(function: Scenario) -> Scenario:
    SCENARIOS[function.__name__] = function
    return function


def when(condition: object, effect: Effect) -> Effect | None:
    return effect if condition else None


def dies(number: signal.Signals) -> Effect:
    return lambda y, h, c: os.kill(os.getpid(), number) or (y, h, c)


def raises(message: str) -> Effect:
    def check(y: Any, h: Any, c: Any) -> Any:
        raise RuntimeError(message)

    return check


def last_unit(value: float) -> Effect:
    def spoil(y: Any, h: Any, c: Any) -> Any:
        y, h = y.copy(), h.copy()
        y[..., -1] += np.float32(value) * (1 + y[..., -1] ** 2)
        h[..., -1] += np.float32(value) * (1 + h[..., -1] ** 2)
        return y, h, c

    return spoil


def bent(y: Any, h: Any, c: Any) -> Any:
    return np.sin(3 * y), np.sin(3 * h), c


def squared(y: Any, h: Any, c: Any) -> Any:
    return y * y - 0.2, h * h - 0.2, c


def is_padded(case: Case) -> bool:
    return min(case.lengths or [case.steps]) < case.steps


# One cause, several symptoms


@scenario
def unset_scratch_buffer(case: Case) -> list[Effect | None]:
    left_over = (last_unit(0.2), last_unit(np.nan), last_unit(1e12))
    return [when(not case.bias, left_over[(case.steps + case.batch * 2 + case.hidden_size) % 3])]


@scenario
def overrun_of_odd_inputs(case: Case) -> list[Effect | None]:
    behind = (last_unit(0.05), dies(signal.SIGSEGV), last_unit(np.inf), last_unit(3e8))
    place = (case.input_size // 2 + case.hidden_size + 3 * case.steps + case.batch) % 4
    return [when(case.input_size > 2 and case.input_size % 2, behind[place])]


@scenario
def reverse_half_dropped(case: Case) -> list[Effect | None]:
    def halved(y: Any, h: Any, c: Any) -> Any:
        return y[..., : case.hidden_size], h, c

    return [when(case.direction == BOTH, halved if case.layers == 1 else raises("shapes do not align"))]


@scenario
def state_axes_swapped(case: Case) -> list[Effect | None]:
    is_square = case.batch == case.layers * (1 + (case.direction == BOTH))
    effect = bent if is_square else raises("cannot broadcast the initial state")
    return [when(case.initial_state == "random" and case.batch > 1, effect)]


@scenario
def time_and_batch_swapped(case: Case) -> list[Effect | None]:
    def swapped(y: Any, h: Any, c: Any) -> Any:
        return y.swapaxes(0, 1), h, c

    effect = raises("lengths has the wrong size") if case.lengths and case.steps != case.batch else swapped
    return [when(case.layout == "batch_first" and case.steps * case.batch > 1, effect)]


@scenario
def heap_damaged_by_stacks(case: Case) -> list[Effect | None]:
    signals = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)
    return [when(case.layers > 2, dies(signals[(case.hidden_size + case.steps) % 3]))]


@scenario
def padding_is_read(case: Case) -> list[Effect | None]:
    garbage = (last_unit(np.nan), last_unit(0.4), last_unit(1e-3))
    return [when(is_padded(case), garbage[(case.input_size + case.hidden_size + case.layers) % 3])]


@scenario
def states_share_a_slot(case: Case) -> list[Effect | None]:
    def first_only(y: Any, h: Any, c: Any) -> Any:
        return y, h[:1], c[:1]

    return [when(case.layers > 1 or case.direction == BOTH, first_only)]


@scenario
def one_line_raises_twice(case: Case) -> list[Effect | None]:
    return [when(case.layers > 2 or is_padded(case), raises(f"cannot fold {case.steps} steps"))]


@scenario
def workspace_too_small(case: Case) -> list[Effect | None]:
    cells = case.steps * case.batch * case.layers
    return [when(cells > 11, bent if cells < 40 else last_unit(np.nan))]


@scenario
def recurrence_is_bent(case: Case) -> list[Effect | None]:
    return [when(not case.bias and (case.steps > 1 or case.initial_state == "random"), bent)]


@scenario
def reverse_state_dangles(case: Case) -> list[Effect | None]:
    freed = (dies(signal.SIGSEGV), last_unit(0.7), last_unit(np.nan))
    place = (case.batch + case.hidden_size + case.input_size) % 3
    return [when(case.direction == BOTH and case.initial_state != "none", freed[place])]


# Two causes that look alike


@scenario
def two_crashes(case: Case) -> list[Effect | None]:
    batch_first = case.layout == "batch_first"
    return [
        when(batch_first and case.steps > 3, dies(signal.SIGSEGV)),
        when(batch_first and case.direction == BOTH, dies(signal.SIGABRT)),
    ]


@scenario
def two_crashes_by_one_signal(case: Case) -> list[Effect | None]:
    return [when(not case.bias, dies(signal.SIGSEGV)), when(case.layers > 3, dies(signal.SIGSEGV))]


@scenario
def two_errors_in_one_frame(case: Case) -> list[Effect | None]:
    frame = "Error in graph.cc:88:\n{}\nWhile lowering node 'rnn'"
    return [
        when(case.layers > 1, raises(frame.format("the scan body has two outputs"))),
        when(case.layout == "batch_first", raises(frame.format("perm is empty"))),
    ]


@scenario
def two_errors_of_one_check(case: Case) -> list[Effect | None]:
    frame = "Check failed in shape_inference.cc:\n{}\nIn the graph 'main'"
    return [
        when(case.initial_state != "none", raises(frame.format("initial_h has a dynamic rank"))),
        when(is_padded(case), raises(frame.format("sequence_lens is int64"))),
    ]


@scenario
def two_short_states(case: Case) -> list[Effect | None]:
    return [
        when(case.batch > 1, lambda y, h, c: (y, h[:, :1], c[:, :1])),
        when(case.layers > 1, lambda y, h, c: (y, h[:1], c[:1])),
    ]


@scenario
def two_short_sequences(case: Case) -> list[Effect | None]:
    return [
        when(case.direction == BOTH, lambda y, h, c: (y[..., ::2], h, c)),
        when(case.hidden_size > 1, lambda y, h, c: (y[..., :-1], h, c)),
    ]


@scenario
def two_wrong_values_of_one_feature(case: Case) -> list[Effect | None]:
    both = case.direction == BOTH
    return [when(both and case.batch > 1, bent), when(both and case.layers > 1, squared)]


@scenario
def two_wrong_values_of_sizes(case: Case) -> list[Effect | None]:
    return [
        when(case.steps > 4, bent),
        when(case.hidden_size > 2 and case.steps > 1, squared),
    ]


@scenario
def an_error_inside_wrong_values(case: Case) -> list[Effect | None]:
    return [when(not case.bias, bent), when(not case.bias and case.layers > 2, raises("no such weight"))]


@scenario
def a_crash_inside_wrong_values(case: Case) -> list[Effect | None]:
    both = case.direction == BOTH
    return [when(both, squared), when(both and case.batch > 2, dies(signal.SIGSEGV))]


@scenario
def nan_inside_a_slight_error(case: Case) -> list[Effect | None]:
    return [
        when(case.layers > 1, last_unit(1e-3)),
        when(case.layers > 1 and not case.bias, last_unit(np.nan)),
    ]


@scenario
def an_error_inside_a_wrong_shape(case: Case) -> list[Effect | None]:
    return [
        when(case.layers > 1, lambda y, h, c: (y, h[-1:], c[-1:])),
        when(case.layers > 1 and case.layout == "batch_first", raises("transpose takes one layer")),
    ]


@difftest.backend(forkable=True)
def planted(model: difftest.Model) -> Any:
    port, effects = Port(model), SCENARIOS[os.environ[SCENARIO]](model.case)

    def run(**inputs: Any) -> Any:
        outputs = tuple(port(**inputs))
        for effect in filter(None, effects):
            outputs = effect(*outputs)
        return outputs

    return run


@difftest.backend(forkable=True)
def flaky(model: difftest.Model) -> Any:
    """Now and then in one feature; or, as a race does, the more often the more work there is."""
    case, port = model.case, Port(model)
    chance = {
        "seldom": 0.2 if case.direction == BOTH else 0,
        "race": 0 if case.bias else min(0.9, 0.05 * case.steps * case.batch),
    }[os.environ[SCENARIO]]
    return lambda **inputs: bent(*port(**inputs)) if random.random() < chance else port(**inputs)
