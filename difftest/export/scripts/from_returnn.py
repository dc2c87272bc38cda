"""Scripts around a RETURNN network whose parameters are all 1, so that their layout does not matter."""

from __future__ import annotations

from typing import Any

from difftest.case import Case
from difftest.export.scripts.program import Brief, Program, enclosed, literal
from difftest.network.description import Network, Scan
from difftest.network.pytorch.text import indented

_FORGET_BIAS = {"unit_opts": {"forget_bias": 0.0}}


def _lengths(case: Case) -> list[int]:
    return list(case.lengths or [case.steps] * case.batch)


def _rec(brief: Brief, scan: Scan, unit: str) -> dict[str, Any]:
    """`unit` is RETURNN's name for it, or "subnetwork"."""
    case, base = brief.case, "base:" * (unit == "subnetwork")
    cell: dict[str, Any] = {"unit": "standardlstm" if base else unit, "n_out": case.hidden_size}
    cell |= _FORGET_BIAS if base else {}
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
    if brief.exact or not case.bias or case.form != "fused":
        return None
    entries = [f'"lstm{scan.row}": {literal(_rec(brief, scan, unit))}' for scan in network.scans]
    top = [f"lstm{scan.row}" for scan in network.layers[-1]]
    entries.append(f'"output": {literal({"class": "copy", "from": top if top[1:] else top[0]})}')
    axes = {} if case.layout == "batch_first" else {"time_dim_axis": 0, "batch_dim_axis": 1}
    extern_data: dict[str, Any] = {"data": {"dim": case.input_size, **axes}}
    feed = [
        f'data["data"].placeholder: {brief.array(brief.inputs["x"])}',
        f'data["data"].get_sequence_lengths(): {_lengths(case)}',
        f"data.get_batch_info().dim: {case.batch}",
    ]
    for scan in network.scans if case.initial_state != "none" else ():
        for name in "hc":
            extern_data[f"{name}{scan.row}"] = {"shape": (case.hidden_size,)}
            feed.append(
                f'data["{name}{scan.row}"].placeholder: {brief.array(brief.inputs[f"{name}0"][scan.row])}'
            )
    major = "batch" if case.layout == "batch_first" else "time"
    fetches = {"y": f'network.get_layer("output").output.get_placeholder_as_{major}_major()'}
    for name in "hc" if unit != "subnetwork" else "":
        states = (
            f'network.get_layer("lstm{scan.row}").get_last_hidden_state("{name}")' for scan in network.scans
        )
        fetches[f"{name}_n"] = f"tf.stack([{', '.join(states)}])"
    wanted = [name for name in brief.verdict.outputs or case.output_names if name in fetches]
    if not wanted:
        return None
    build = [
        f'network = TFNetwork(config=Config({{"extern_data": {literal(extern_data)}}}), train_flag=False)',
        "network.construct_from_dict(net_dict)",
        "for param in network.get_params_list():",
        "    param.load(np.ones(param.shape), session)",
        *(f"{name} = {fetches[name]}" for name in wanted),
    ]
    lines = [
        "session = tf.compat.v1.Session(graph=tf.Graph())",
        "with session.graph.as_default():",
        *indented(build),
    ]
    call = [
        "data = network.extern_data",
        *enclosed("feed = {", feed, "}"),
        f"actual = session.run([{', '.join(wanted)}], feed)",
    ]
    actual = {name: f"actual[{index}]" for index, name in enumerate(wanted)}
    return Program(
        "returnn", enclosed("net_dict = {", entries, "}"), {"RETURNN": lines}, call, actual, brief.outputs
    )


def native(brief: Brief) -> Program | None:
    if program := _net_dict(brief, "nativelstm2"):
        program.warm_up = ["make_op(NativeLstm2)"]
    return program


def subnetwork(brief: Brief) -> Program | None:
    return _net_dict(brief, "subnetwork")


def frontend(brief: Brief) -> Program | None:
    case = brief.case
    if brief.exact or (case.layers, case.direction, case.initial_state) != (1, "forward", "none"):
        return None
    setup = [f'in_dim, out_dim = Dim({case.input_size}, name="in"), Dim({case.hidden_size}, name="out")']
    setup += ['rf.set_default_float_dtype("float64")'] * (case.dtype == "float64")
    lstm = f"rf.LSTM(in_dim, out_dim{', with_bias=False' * (not case.bias)})"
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
