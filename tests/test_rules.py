"""Generation and edits follow from the rules. Here they are held against trying every combination."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from difftest import Case, DifftestError
from difftest.case.axes import AXES, RULES
from difftest.case.edits import edited
from difftest.case.remaining import allowed, has_cases, remaining_in
from difftest.case.space import Space
from tests.support import ROOT, quick

DOMAINS = {
    "cell": ["lstm", "gru", "lstm_layernorm"],
    "form": ["fused", "loop", "decoder"],
    "direction": ["forward", "reverse"],
    "layout": ["time_major", "unbatched"],
    "hidden_size": [1, 2, 3],
    "proj_size": [0, 2],
    "steps": [1, 2],
    "batch": [1, 2],
}
DERIVED = ("masking", "short_rows", "projection", "dynamic_steps", "dynamic_batch", "zero_lengths")


def valid_cases():
    for values in itertools.product(*DOMAINS.values()):
        fields = dict(zip(DOMAINS, values, strict=True))
        steps, batch = fields["steps"], fields["batch"]
        rows = [{}, *({"lengths": [length] * batch} for length in (steps, steps - 1, 0))]
        rows += [{"lengths": [steps, 0]}]
        rows += [{"mask": [[live] * steps] * batch} for live in (0, 1)]
        for masked, more_steps, more_rows in itertools.product(rows, (0, 1), (0, 1)):
            try:
                yield Case(
                    **fields, **masked, traced_at={"steps": steps + more_steps, "batch": batch + more_rows}
                )
            except DifftestError:
                continue


NAMES = [*DOMAINS, *DERIVED]
VALID = [{name: getattr(case, name) for name in NAMES} for case in valid_cases()]
WIDEST = {name: DOMAINS.get(name) or list(AXES[name].values) for name in NAMES}


@quick(150)
@given(
    st.fixed_dictionaries(
        {}, optional={name: st.sets(st.sampled_from(WIDEST[name]), min_size=1) for name in NAMES}
    )
)
def test_a_value_is_allowed_exactly_if_some_valid_case_has_it(narrowing):
    supports = {**WIDEST, **narrowing}
    inside = [case for case in VALID if all(case[name] in supports[name] for name in NAMES)]
    space = Space.supporting(supports)
    assert has_cases(space) == bool(inside)
    for name in NAMES if inside else ():
        assert set(allowed(remaining_in(space), name)) == {case[name] for case in inside}


def test_an_edit_brings_what_it_needs_and_drops_what_it_rules_out():
    space, projected = Space(), Case(hidden_size=6, proj_size=4)
    assert edited(projected, space, cell="lstm_layernorm") == Case(
        cell="lstm_layernorm", form="loop", hidden_size=6
    )
    assert edited(projected, space, hidden_size=3) == Case(hidden_size=3, proj_size=2)
    assert edited(projected, space, proj_size=500) == Case(hidden_size=501, proj_size=500)
    assert edited(Case(batch=2, lengths=[1, 1]), space, layout="unbatched") == Case(layout="unbatched")
    assert edited(Case(layout="unbatched"), space, dynamic_batch=True) == Case(
        batch=2, traced_at={"steps": 1, "batch": 3}
    )
    assert edited(Case(cell="gru"), space, projection=True) is None


def test_the_manual_states_every_rule():
    page = (ROOT / "docs/cases.md").read_text()
    assert not [str(rule) for rule in RULES if f"\n{rule}\n" not in page]
