"""A network's inner maps: at each resolution, the output of its last residual block."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import require

torch = require("torch", extra="torch")

_ADD = re.compile(r"_*[ir]?add(_|\b)(?!m)")


def _is_residual(shapes: list[tuple[int, ...]]) -> bool:
    """Tell whether a sum joins two maps, and not a map and its bias."""
    return len(shapes) == 2 and len(shapes[0]) == 4 and shapes[0] == shapes[1] and shapes[0][3] > 1


class _Sums(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
    def __init__(self) -> None:
        super().__init__()
        self.last: dict[int, Any] = {}

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        adds = _ADD.match(getattr(func, "__name__", ""))
        if adds and _is_residual([tuple(getattr(each, "shape", ())) for each in args[:2]]):
            self.last[result.shape[3]] = result
        return result


def traced(forward: Callable[[Any], Any], batch: Any) -> list[Any]:
    """Run any torch function, and return its result followed by its inner maps."""
    with _Sums() as sums:
        return [forward(batch), *sums.last.values()]


def onnx_with_maps(path: Path) -> bytes:
    """Return an ONNX model whose outputs are its first one, followed by its inner maps."""
    onnx = require("onnx", extra="onnx")
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph, last = model.graph, {}
    known = {value.name: value for value in graph.value_info}
    for node in graph.node:
        if node.op_type == "Add" and known.keys() >= {*node.input, *node.output}:
            sides = (known[name].type.tensor_type.shape.dim for name in node.input)
            shapes = [(0, *(side.dim_value for side in each[1:])) for each in sides]
            if _is_residual(shapes):
                last[shapes[0][3]] = known[node.output[0]]
    del graph.output[1:]
    graph.output.extend(last.values())
    return bytes(model.SerializeToString())


def show_openvino_maps(model: Any) -> None:
    """Make an OpenVINO model's outputs its first one, followed by its inner maps."""
    last = {}
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Add":
            shapes = [tuple(each.partial_shape.get_min_shape()) for each in node.input_values()]
            if _is_residual(shapes):
                last[shapes[0][3]] = node.output(0)
    for result in model.get_results()[1:]:
        model.remove_result(result)
    model.add_outputs(list(last.values()))


def in_steps(
    run: Callable[[Any], Iterable[Any]], faces: Any, step: int | None, mapper: Any = map
) -> list[Any]:
    """Apply to a tensor a function of arrays, which takes `step` faces or any number."""
    batch, step = faces.cpu().contiguous().numpy(), step or len(faces)
    whole = np.resize(batch, (-(-len(batch) // step), step, *batch.shape[1:]))
    outputs = zip(*mapper(run, whole), strict=True)
    return [faces.new_tensor(np.concatenate(each)[: len(batch)]) for each in outputs]
