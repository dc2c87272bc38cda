"""Cases that between them use every feature, and a check of what a backend makes of them."""

from dataclasses import replace as changed

from difftest import Case
from difftest.case import describe
from tests.support import started
from tools import feature_table

# Sizes differ, so that swapped axes show.
PLAIN = Case(input_size=5, hidden_size=4, steps=3, batch=2)
STACKED = changed(PLAIN, layers=2, direction="bidirectional", layout="batch_first", initial_state="random")
PACKED = changed(STACKED, lengths=[2, 3], layout="time_major")
REVERSED = changed(PLAIN, direction="reverse", lengths=[3, 1], bias=False)
MASKED = changed(PLAIN, cell="gru", mask=[[0, 1, 1], [1, 0, 1]], initial_state="random")
PROJECTED = changed(PLAIN, proj_size=2)
UNBATCHED = changed(PLAIN, cell="rnn_tanh", batch=1, layout="unbatched", returns="sequence")
LAYERNORM = changed(PLAIN, cell="lstm_layernorm", form="loop_append")
DECODER = changed(PLAIN, cell="rnn_relu", form="decoder", returns="state")
DYNAMIC_BATCH = changed(PLAIN, initial_state="random", traced_at={"steps": 3, "batch": 6})
DYNAMIC_SHAPE = changed(PLAIN, traced_at={"steps": 7, "batch": 6})
# No output depends on `x`, so an exporter may drop that input.
UNUSED_INPUT = Case(form="decoder", returns="state")


def outcome(verdict):
    """Such as "passed", "value in h_n, c_n" or "AttributeError at convert"."""
    if not verdict.failed:
        return verdict.status
    if verdict.fault:
        return f"{verdict.fault.exception or verdict.kind} at {verdict.stage}"
    return f"{verdict.kind} in {', '.join(verdict.outputs)}"


def built_in_verdicts(backend, cases):
    """Also checks its rows of docs/features.md, since reading a declaration takes a warm worker."""
    with started(backend) as runner:
        documented = set(feature_table.PAGE.read_text().splitlines())
        assert set(feature_table.rows(runner.declaration)) <= documented, "Run ./dev pages."
        return [runner.verdict(case) for case in cases]


def assert_outcomes(backend, expected):
    """Run the keys of `expected` in order in one worker, and compare their outcomes with its values."""
    __tracebackhide__ = True
    wrong = [
        f"{describe(case)}: {outcome(verdict)} instead of {expected[case]}\n{verdict.reason}{verdict.log}"
        for case, verdict in zip(expected, built_in_verdicts(backend, expected), strict=True)
        if outcome(verdict) != expected[case]
    ]
    assert not wrong, "\n".join(wrong)
