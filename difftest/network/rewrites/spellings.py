"""The other ways in which exporters write a recurrent node. Where one does not apply, it changes nothing."""

import numpy as np

from difftest.network.rewrites.site import INT32, Site

_FLAGS = {"LSTM": ("layout", "input_forget"), "GRU": ("layout", "linear_before_reset"), "RNN": ("layout",)}


def write_activations(site: Site) -> None:
    site.attributes.setdefault("activations", site.default_activations)


def write_direction(site: Site) -> None:
    site.attributes.setdefault("direction", "forward")


def write_flags(site: Site) -> None:
    for name in _FLAGS[site.operator]:
        site.attributes.setdefault(name, 0)


def omit_hidden_size(site: Site) -> None:
    site.attributes.pop("hidden_size", None)


def compute_states(site: Site) -> None:
    """A constant state of zeros gets its batch size from X."""
    for slot in site.state_slots:
        if (state := site.known(slot)) is not None and not state.any():
            site.inputs[slot] = site.zeros(*site.state_sizes())


def compute_lengths(site: Site) -> None:
    """Constant lengths become the steps of X, less each row's padding."""
    if (lengths := site.known("sequence_lens")) is not None and site.sizes.steps:
        steps = site.add("Cast", site.steps_in_x(), to=INT32)
        site.inputs["sequence_lens"] = site.add(
            "Sub", steps, site.constant("padding", site.sizes.steps - lengths)
        )


def put_weights_in_nodes(site: Site) -> None:
    for slot in ("W", "R", "B", "P"):
        if (array := site.known(slot)) is not None:
            site.inputs[slot] = site.add("Constant", value=array)


def slice_weights(site: Site) -> None:
    """W and R are cut from one kernel, as TensorFlow stores them; B is joined from two, as PyTorch does."""
    w, r, b = map(site.known, "WRB")
    if w is not None and r is not None:
        kernel = site.constant("kernel", np.concatenate([w, r], 2))
        cuts = [site.integers([at]) for at in (0, w.shape[2], w.shape[2] + r.shape[2])]
        for slot, start, end in zip("WR", cuts, cuts[1:], strict=False):
            site.inputs[slot] = site.add("Slice", kernel, start, end, site.integers([2]))
    if b is not None:
        site.inputs["B"] = site.add(
            "Concat", *(site.constant("bias", one) for one in np.split(b, 2, 1)), axis=1
        )
