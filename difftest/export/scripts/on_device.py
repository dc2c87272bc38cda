"""Scripts for the routes from a `torch.nn.Module` to the runtimes of phones and small devices."""

from __future__ import annotations

from difftest.export.scripts.program import Brief, Program
from difftest.export.scripts.torch_module import around_module, dynamic_shapes, example_name, exported
from difftest.network.text import enclosed

_IN_SCRATCH = "os.chdir((scratch := tempfile.TemporaryDirectory()).name)"


def _arrays_of_32_bits(brief: Brief) -> str:
    has_indices = any(array.dtype == "int64" for array in brief.inputs.values())
    return f"[{'(x.int() if x.dtype == torch.int64 else x)' if has_indices else 'x'}.numpy() for x in inputs]"


def executorch(brief: Brief) -> Program:
    delegate = ", partitioner=[XnnpackPartitioner()]" if brief.options["xnnpack"] else ""
    stages = {
        **exported(brief, bounded=True),
        "ExecuTorch lowering": [f"lowered = to_edge_transform_and_lower(program{delegate}).to_executorch()"],
        "ExecuTorch": ['method = Runtime.get().load_program(lowered.buffer).load_method("forward")'],
    }
    return around_module(brief, stages, ["actual = method.execute(inputs)"])


def litert(brief: Brief) -> Program:
    shapes = [one.replace("=[", "=(")[:-1] + ",)" for one in dynamic_shapes(brief)]
    converting = enclosed("converted = litert_torch.convert(", ["model", example_name(brief), *shapes], ")")
    program = around_module(
        brief, {"LiteRT Torch": converting}, [f"actual = converted(*{_arrays_of_32_bits(brief)})"]
    )
    if len(program.actual) == 1:
        program.actual = dict.fromkeys(program.actual, "actual")
    return program


def _pnnx_alone(brief: Brief) -> Program:
    """By its command, since `pnnx.export` does not tell of a crash."""
    examples = brief.model.example_inputs.values()
    shapes = ",".join(f"{list(one.shape)}{one.dtype.kind}{8 * one.itemsize}" for one in examples).replace(
        " ", ""
    )
    lines = [
        _IN_SCRATCH,
        f'torch.jit.trace(model, {example_name(brief)}).save("model.pt")',
        f'command = [pnnx.EXEC_PATH, "model.pt", "inputshape={shapes}"]',
        "done = subprocess.run(command, stderr=subprocess.PIPE, text=True)",
        "if done.returncode:",
        '    raise ChildProcessError(f"pnnx ended with status {done.returncode}\\n{done.stderr}")',
    ]
    return around_module(brief, {"pnnx": lines}, [])


def ncnn(brief: Brief) -> Program | None:
    if brief.model.dynamic_axes or brief.case.masking == "mask":
        return None  # `pnnx.export` takes no example of a mask
    if brief.verdict.failed_in == "pnnx":
        return _pnnx_alone(brief)
    stages = {
        "pnnx": [
            _IN_SCRATCH,
            f'pnnx.export(model, "model.pt", {example_name(brief)}, fp16=False)',
        ],
        "ncnn": [
            "net = ncnn.Net()",
            "net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False",
            'if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):',
            '    raise RuntimeError("ncnn cannot load what pnnx wrote")',
            "# Each blob's batch_index, as in the example that pnnx writes.",
            r"""axes = re.findall(r"batch_index=(\d+)", Path("model_ncnn.py").read_text())""",
        ],
    }
    call = [
        "extractor, actual = net.create_extractor(), []",
        f"for index, array in enumerate({_arrays_of_32_bits(brief)}):",
        '    extractor.input(f"in{index}", ncnn.Mat(array, batch_index=int(axes[index])).clone())',
        "for index, axis in enumerate(axes[len(inputs) :]):",
        '    status, output = extractor.extract(f"out{index}")',
        "    if status:",
        """        raise RuntimeError(f"ncnn's extract returned {status}")""",
        "    actual.append(output.numpy(batch_index=int(axis)).copy())",
    ]
    return around_module(brief, stages, call)
