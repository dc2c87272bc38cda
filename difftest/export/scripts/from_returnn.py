"""Scripts around a RETURNN network whose parameters are all 1, so that their layout does not matter."""

from __future__ import annotations

from typing import Any

from difftest.case import Case, state_names
from difftest.export.scripts.program import Brief, Program, dict_lines, literal
from difftest.network.description import Network, Scan
from difftest.network.text import enclosed, indented


def _lengths(case: Case) -> list[int]:
    return list(case.lengths or [case.steps] * case.batch)


def _rec(brief: Brief, scan: Scan, unit: str) -> dict[str, Any]:
    """`unit` is RETURNN's name for it, or "subnetwork"."""
    case, base = brief.case, "base:" if unit == "subnetwork" else ""
    cell: dict[str, Any] = {"unit": "standardlstm" if base else unit, "n_out": case.hidden_size}
    cell |= {"unit_opts": {"forget_bias": 0.0}} if cell["unit"] == "standardlstm" else {}
    if case.initial_state != "none":
        cell["initial_state"] = {name: f"{base}data:{name}{scan.row}" for name in "hc"}
    if base:
        cell = {"unit": {"output": {"class": "rnn_cell", "from": "data:source", **cell}}}
        cell |= {} if brief.options["optimize_move_layers_out"] else {"optimize_move_layers_out": False}
    below = [f"lstm{one.row}" for one in Network(case).layers[scan.layer - 1]] if scan.layer else ["data"]
    direction = {"direction": -1} if scan.backward else {}
    return {"class": "rec", "from": below if below[1:] else below[0], **direction, **cell}


def _net_dict(brief: Brief, unit: str) -> Program | None:
    case, network = brief.case, Network(brief.case)
    if brief.exact or not case.bias or (case.form, case.later_calls) != ("fused", "alike"):
        return None
    alone = len(network.scans) == 1
    names = ["output"] if alone else [f"lstm{scan.row}" for scan in network.scans]
    net_dict = {name: _rec(brief, scan, unit) for name, scan in zip(names, network.scans, strict=True)}
    net_dict.setdefault("output", {"class": "copy", "from": names[-len(network.layers[-1]) :]})
    major = "batch" if case.layout == "batch_first" else "time"
    sequence = f'network.get_layer("{{}}").output.get_placeholder_as_{major}_major()'.format
    fetches = {"y": sequence("output")}
    for state in "hc" if unit != "subnetwork" else "":
        states = (f'network.get_layer("{name}").get_last_hidden_state("{state}")' for name in names)
        fetches[f"{state}_n"] = f"tf.stack([{', '.join(states)}])"
    fetches = {name: fetches[name] for name in brief.verdict.outputs or case.output_names if name in fetches}
    if not fetches:
        return None
    program = Program("returnn", [], {}, [], {name: f'results["{name}"]' for name in fetches}, brief.outputs)
    if unit == "subnetwork" and alone and not brief.verdict.fault:
        net_dict["plain"] = {**_rec(brief, network.scans[0], "standardlstm"), "is_output_layer": True}
        fetches["plain"] = sequence("plain")
        program.expected = {"y": 'results["plain"]'}
        program.oracle = 'the layer "plain", which has the same cell as its unit'
    extern_data, feed = _data(brief)
    build = [
        f'network = TFNetwork(config=Config({{"extern_data": {literal(extern_data)}}}))',
        "network.construct_from_dict(net_dict)",
        "for param in network.get_params_list():",
        "    param.load(np.ones(param.shape), session)",
        *(f"{name} = {tensor}" for name, tensor in fetches.items()),
    ]
    program.setup = dict_lines("net_dict = ", net_dict)
    opening = ["session = tf.compat.v1.Session(graph=tf.Graph())", "with session.graph.as_default():"]
    program.stages = {"RETURNN": [*opening, *indented(build)]}
    run = f"results = session.run({{{', '.join(f'{literal(name)}: {name}' for name in fetches)}}}, feed)"
    program.call = ["data = network.extern_data", *enclosed("feed = {", feed, "}"), run]
    return program


def _data(brief: Brief) -> tuple[dict[str, Any], list[str]]:
    """The options of `extern_data`, and the entries of its feed."""
    case = brief.case
    axes = {} if case.layout == "batch_first" else {"time_dim_axis": 0, "batch_dim_axis": 1}
    options: dict[str, Any] = {"data": {"dim": case.input_size, **axes}}
    feed = [
        f'data["data"].placeholder: {brief.array(brief.inputs["x"])}',
        f'data["data"].get_sequence_lengths(): {_lengths(case)}',
        f"data.get_batch_info().dim: {case.batch}",
    ]
    for name in state_names(case) if case.initial_state != "none" else ():
        for row, state in enumerate(brief.inputs[f"{name}0"]):
            options[f"{name}{row}"] = {"shape": (case.hidden_size,)}
            feed.append(f'data["{name}{row}"].placeholder: {brief.array(state)}')
    return options, feed


def native(brief: Brief) -> Program | None:
    if program := _net_dict(brief, "nativelstm2"):
        program.warm_up = ["make_op(NativeLstm2)"]
    return program


def subnetwork(brief: Brief) -> Program | None:
    return _net_dict(brief, "subnetwork")


def frontend(brief: Brief) -> Program | None:
    case = brief.case
    simple = (case.layers, case.direction, case.initial_state, case.later_calls) == (
        1,
        "forward",
        "none",
        "alike",
    )
    if brief.exact or not simple:
        return None
    setup = [f'in_dim, out_dim = Dim({case.input_size}, name="in"), Dim({case.hidden_size}, name="out")']
    if case.dtype == "float64":
        setup.append('rf.set_default_float_dtype("float64")')
    lstm = f"rf.LSTM(in_dim, out_dim{', with_bias=False' if not case.bias else ''})"
    dims = "batch_dim, time_dim" if case.layout == "batch_first" else "time_dim, batch_dim"
    if brief.options["engine"] == "torch":
        return _on_torch(brief, setup, lstm, dims)
    if not brief.ends_in_conversion:
        return None
    step = [
        "state = model.default_initial_state(batch_dims=[batch_dim])",
        'y, _ = model(extern_data["data"], state=state, spatial_dim=time_dim)',
        f"y.mark_as_default_output(shape=[{dims}, out_dim])",
    ]
    config = [
        '"task": "forward"',
        f'"extern_data": {{"data": {{"dim_tags": [{dims}, in_dim]}}}}',
        f'"get_model": lambda **_: {lstm}',
        '"forward_step": forward_step',
    ]
    setup += ['time_dim = Dim(Tensor("lengths", [batch_dim], dtype="int32"), name="time")', ""]
    setup += ["def forward_step(*, model, extern_data):", *indented(step), ""]
    lines = ["with tf.Graph().as_default(), global_config_ctx(config):", "    get_net_dict(epoch=1, step=0)"]
    program = Program(
        "returnn", [*setup, *enclosed("config = Config({", config, "})")], {"RETURNN": lines}, []
    )
    program.imports = {"Tensor": "from returnn.tensor import Tensor"}
    return program


def _on_torch(brief: Brief, setup: list[str], lstm: str, dims: str) -> Program:
    case = brief.case
    setup = [
        "rf.select_backend_torch()",
        *setup,
        f'batch_dim = Dim({case.batch}, name="batch")',
        f'time_dim = Dim(rf.convert_to_tensor(np.int32({_lengths(case)}), dims=[batch_dim]), name="time")',
        f"x = rf.convert_to_tensor({brief.array(brief.inputs['x'])}, dims=[{dims}, in_dim])",
    ]
    lines = [f"lstm = {lstm}", "for param in lstm.parameters():", "    param.initial = 1.0"]
    call = [
        "y, state = lstm(x, state=lstm.default_initial_state(batch_dims=[batch_dim]), spatial_dim=time_dim)"
    ]
    tensors = {"y": ("y", dims), "h_n": ("state.h", "batch_dim"), "c_n": ("state.c", "batch_dim")}
    actual = {
        name: f"{tensor}.copy_transpose([{axes}, out_dim]).raw_tensor.detach().numpy()"
        for name, (tensor, axes) in tensors.items()
    }
    return Program("returnn", setup, {"RETURNN": lines}, call, actual, brief.outputs)
