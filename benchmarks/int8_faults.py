"""Mistakes that a quantiser might make, planted in the files that real ones have written."""

import numpy as np


def gates_swapped(array: np.ndarray, axis: int, gates: int = 4) -> np.ndarray:
    first, second, *others = np.split(array, gates, axis)
    return np.concatenate([second, first, *others], axis)


def spoiled_onnx(content: bytes, scale: float | None) -> bytes:
    """The first LSTM's input weights get `scale` times their scale. Without one, two gates are swapped."""
    import onnx
    from onnx import numpy_helper

    model = onnx.load_from_string(content)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    node = next(node for node in model.graph.node if node.op_type == "DynamicQuantizeLSTM")
    for name in [node.input[8]] if scale else node.input[1:3]:
        array = numpy_helper.to_array(stored[name])
        changed = array * np.float32(scale) if scale else gates_swapped(array, -1)
        stored[name].CopyFrom(numpy_helper.from_array(np.asarray(changed), name))
    return model.SerializeToString()


def spoiled_tflite(content: bytes, units: int, scale: float | None) -> bytes:
    """Likewise, in the matrices that have a row for each unit of an LSTM's gates."""
    from difftest.modelfiles.tflite_file import File, Port

    file = File(content)
    matrices = {
        tensor.buffer: (tensor, data)
        for tensor, data in file.tensors()
        if data is not None
        and Port("", tensor, 0).grid
        and len(tensor.shape) == 2
        and tensor.shape[0] == 4 * units
    }
    for tensor, data in matrices.values():
        if scale:
            tensor.quantization.scale[...] *= scale
        else:
            data[...] = gates_swapped(data.reshape(tensor.shape), 0).ravel()
    assert file.content != content
    return bytes(file.content)
