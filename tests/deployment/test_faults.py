"""Each planted fault of deployment, from a case that has much more than it needs."""

import pytest

from benchmarks.deployed_port import DeployedPort
from benchmarks.deployment_faults import FAULTS
from benchmarks.local import LocalSubject, fuzz
from benchmarks.port import planted
from difftest import Case
from difftest.case.conditions import phrase
from difftest.findings.facts import title
from difftest.runtime.generator import Generator
from difftest.triage.failures import Triage

BUSY = {"hidden_size": 3, "input_size": 3, "steps": 5, "batch": 3, "layout": "batch_first", "seed": 4}


def findings(port, *cases):
    triage = Triage(subject := LocalSubject(planted("toy", port)))
    for case in cases:
        verdict = subject.verdict(case)
        assert verdict.failed
        triage.absorb(case, verdict)
    return list(triage.register.open.values())


@pytest.mark.parametrize(
    ("name", "fields", "trigger"),
    [
        (
            "MaskBuiltOnce",
            {"lengths": [5, 2, 3], "later_calls": "varied"},
            "later_calls = varied and masking = lengths",
        ),
        ("RequestPoolWrapsAround", {"calls": 17}, "calls >= 5"),
        ("StateUpdatedInPlace", {"initial_state": "random"}, "initial_state in [zeros, random]"),
        (
            "UploadOfKnownStateSkipped",
            {"initial_state": "random", "later_calls": "streamed"},
            "later_calls = streamed",
        ),
        ("RowIndexIsOneByte", {"batch": 300}, "batch >= 257"),
        ("PackedPanelDropsLastColumn", {"input_size": 1024}, "input_size % 256 = 0"),
        ("InputsSaturateAtOneByte", {"frames": "loud"}, "frames = loud"),
        ("OneHotLookupOffByOne", {"frames": "one_hot"}, "frames = one_hot"),
        ("OutliersClippedByCalibration", {"weight_spread": "trained"}, "weight_spread = trained"),
        (
            "HeadReadsBottomLayer",
            {"head": "final_states", "layers": 3, "front": "embedding"},
            "head = final_states",
        ),
        ("ExampleBatchBroadcast", {"traced_at": {"steps": 2, "batch": 1}}, "from_batch_one = true"),
    ],
)
def test_it_is_reduced_and_its_trigger_and_title_name_what_it_needs(name, fields, trigger):
    port, is_minimal = FAULTS[name]
    (finding,) = findings(port, Case(**BUSY | fields))
    assert is_minimal(finding.case), finding.case
    assert trigger in phrase(finding.trigger) and trigger in title(finding)


def test_a_bug_of_the_layer_is_one_finding_whatever_a_graph_makes_of_it():
    class FlatState(DeployedPort):
        def finish(self, y, h, c, lengths):
            return super().finish(y, h[0] if self.case.batch > 1 else h, c, lengths)

    (finding,) = findings(FlatState, Case(**BUSY, head="final_states", returns="all"), Case(batch=2))
    assert (finding.case, finding.verdict.kind) == (Case(batch=2), "shape")


def test_a_stream_is_only_another_way_to_a_given_state():
    given = Case(wiring="branch", initial_state="random")
    streamed = Case(**BUSY, wiring="branch", initial_state="zeros", later_calls="streamed")
    for order in ((given, streamed), (streamed, given)):
        assert [one.case for one in findings(FAULTS["BranchDoesNotCaptureState"][0], *order)] == [given]


def test_the_port_without_a_fault_is_left_alone():
    correct = planted("toy", DeployedPort)
    with Generator() as generator:
        triage, count = fuzz(correct, generator.cases(correct.declaration.space, 0), 150)
    assert count == 150 and not triage.register.open
