"""Any ONNX face model as an `Embedder`. It needs neither torch nor dlib."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError, require
from maskgen.jobs.workers import usable_cores
from maskgen.models.embedder import Embedder
from maskgen.models.network_input import Array, NetworkInput
from maskgen.models.preprocessing import Preprocessing

_PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "mps": "CoreMLExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
_TYPES = {1: np.float32, 2: np.uint8, 10: np.float16, 11: np.float64}
# These quantise by the range of the whole batch, so one face would change another's embedding.
_MIX_THE_BATCH = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul"}


def load_onnx(path: Path, device: str, overrides: Preprocessing) -> Embedder:
    """Load a model with insightface's conventions, unless `overrides` says otherwise."""
    onnx, runtime = require("onnx", extra="onnx"), require("onnxruntime", extra="onnx")
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except Exception as error:  # protobuf's and the file system's
        raise MaskgenError(f"{path} is not an ONNX model: {error}") from error
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type not in _TYPES:
        raise MaskgenError(f"{path} must take one input, a batch of images, and has {len(inputs)}")
    name, tensor = inputs[0].name, inputs[0].type.tensor_type
    dtype = _TYPES[tensor.elem_type]
    steps = overrides.over(*((0, 1) if dtype is np.uint8 else _convention(graph, name)))
    if dtype is np.uint8 and steps.describe() != replace(steps, mean=0, std=1).describe():
        raise MaskgenError(f"{path} takes whole pixels: leave out the mean and std")
    shape = [side.dim_value if side.dim_value > 0 else None for side in tensor.shape.dim]
    feed = NetworkInput.from_shape(path, shape, steps)
    if feed.batch is None and any(node.op_type in _MIX_THE_BATCH for node in graph.node):
        feed = replace(feed, batch=1)

    available = runtime.get_available_providers()
    chosen = device if device != "auto" else "cuda" if _PROVIDERS["cuda"] in available else "cpu"
    absent = MaskgenError(
        f"ONNX Runtime cannot use {chosen} here: use --device cpu"
        + (", or install onnxruntime-gpu in place of onnxruntime" if chosen == "cuda" else "")
    )
    if _PROVIDERS[chosen] not in available:
        raise absent
    if chosen == "cuda" and hasattr(runtime, "preload_dlls"):
        runtime.preload_dlls()  # finds the CUDA libraries that pip installed
    cores = usable_cores()
    one_by_one = feed.batch == 1 and chosen == "cpu"  # then each core takes faces of its own
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # failures are raised; many exports declare a batch of 1
    options.intra_op_num_threads = 1 if one_by_one else cores
    try:
        session = runtime.InferenceSession(path, options, providers=[_PROVIDERS[chosen]])
    except Exception as error:  # ONNX Runtime's types have no common base
        raise MaskgenError(f"ONNX Runtime cannot load {path}: {error}") from error
    if _PROVIDERS[chosen] not in session.get_providers():  # it falls back by itself
        if device != "auto":
            raise absent
        chosen = "cpu"
    output = [session.get_outputs()[0].name]

    def run(batch: Array) -> Array:
        return np.asarray(session.run(output, {name: batch.astype(dtype, copy=False)})[0])

    return feed.embedder(run, chosen, ThreadPoolExecutor(cores).map if one_by_one else map)


def _convention(graph: Any, name: str) -> tuple[float, float]:
    """Return the mean and std to apply: none, if the graph starts by doing that itself."""
    from onnx.numpy_helper import to_array

    constants = {tensor.name: tensor for tensor in graph.initializer}
    steps: list[Any] = []
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            constants[node.output[0]] = node.attribute[0].t
        elif name in node.input[:1] and node.output and len(steps) < 2:
            name = node.output[0]
            if node.op_type not in ("Identity", "Cast", "Transpose"):
                steps.append(node)
    kinds = [node.op_type for node in steps]
    if not kinds or kinds[0] not in ("Sub", "Add", "Div", "Mul"):
        return 127.5, 127.5
    operand = constants.get(steps[0].input[-1])
    value = np.nan if operand is None or operand.external_data else np.mean(to_array(operand))
    if kinds in (["Sub", "Mul"], ["Sub", "Div"]):
        return (0, 255) if value <= 1 else (0, 1)  # a mean such as 0.5 is for pixels from 0 to 1
    takes_pixels = {
        "Sub": value > 1,
        "Add": value < -1,
        "Div": value > 100,
        "Mul": 0 < value < 0.01,
    }
    return (0, 1) if takes_pixels[kinds[0]] else (127.5, 127.5)
