"""Run an OpenVINO model's graph in torch, which can use a GPU."""

import graphlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from maskgen.errors import MaskgenError, require
from maskgen.models.device import without_tf32

torch = require("torch", extra="torch")
functional = torch.nn.functional

Fields = dict[str, str]
_TYPES = {"f16": "<f2", "f32": "<f4", "i32": "<i4", "i64": "<i8"}


def _numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",") if word.strip()]


def _sliding(fields: Fields) -> tuple[list[int], list[int]]:
    """Return a window's strides and padding."""
    plain = fields.get("auto_pad", "explicit") in ("explicit", "valid")
    if not plain or fields["pads_begin"] != fields["pads_end"]:
        raise ValueError("uneven padding")
    return _numbers(fields["strides"]), _numbers(fields["pads_begin"])


def _convolve(fields: Fields, maps: Any, kernel: Any) -> Any:
    groups, spacing = len(kernel) if kernel.ndim == 5 else 1, _numbers(fields["dilations"])
    kernel = kernel.reshape(-1, *kernel.shape[-3:])
    return functional.conv2d(maps, kernel, None, *_sliding(fields), spacing, groups)


def _average(fields: Fields, maps: Any) -> Any:
    kernel, (strides, padding) = _numbers(fields["kernel"]), _sliding(fields)
    if kernel == list(maps.shape[2:]) and not any(padding):  # far faster on a GPU
        return maps.mean((2, 3), keepdim=True)
    ceil, padded = fields.get("rounding_type") == "ceil", fields["exclude-pad"] != "true"
    return functional.avg_pool2d(maps, kernel, strides, padding, ceil, padded)


def _product(fields: Fields, *factors: Any) -> Any:
    turned = (fields.get(f"transpose_{name}") == "true" for name in "ab")
    return torch.matmul(*(f.mT if t else f for f, t in zip(factors, turned, strict=True)))


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: a + b,
    "AvgPool": _average,
    "Convert": lambda _, x: x,
    "Convolution": _convolve,
    "Divide": lambda _, a, b: a / b,
    "GroupConvolution": _convolve,
    "MatMul": _product,
    "MaxPool": lambda f, x: functional.max_pool2d(
        x, _numbers(f["kernel"]), *_sliding(f), ceil_mode=f.get("rounding_type") == "ceil"
    ),
    "Multiply": lambda _, a, b: a * b,
    "PReLU": lambda _, x, slopes: functional.prelu(x, slopes.flatten()),
    "ReLU": lambda _, x: x.relu(),
    "ReduceMean": lambda f, x, axes: x.mean(axes.tolist(), f["keep_dims"] == "true"),
    "Reshape": lambda _, x, shape: x.reshape(len(x), *shape.tolist()[1:]),
    "Result": lambda _, x: x,
    "Sigmoid": lambda _, x: x.sigmoid(),
    "Subtract": lambda _, a, b: a - b,
}


class Graph:
    """A function from a batch of any length to the first output, on the batch's device."""

    def __init__(self, path: Path) -> None:
        self.path, self._placed = path, dict[Any, dict[str, Any]]()
        try:
            self._read(ElementTree.parse(path).getroot(), path.with_suffix(".bin").read_bytes())
        except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
            raise MaskgenError(f"cannot load {path} with its .bin file: {error}") from error

    def _read(self, root: ElementTree.Element, weights: bytes) -> None:
        layers = {layer.attrib["id"]: layer for layer in root.iterfind("layers/layer")}
        sources: dict[str, list[str]] = {name: [] for name in layers}
        for edge in sorted(root.iterfind("edges/edge"), key=lambda e: int(e.attrib["to-port"])):
            sources[edge.attrib["to-layer"]].append(edge.attrib["from-layer"])
        self.constants, self.steps = {}, []
        for name in graphlib.TopologicalSorter(sources).static_order():
            kind, data = layers[name].attrib["type"], layers[name].find("data")
            fields = {} if data is None else data.attrib
            if kind == "Const":
                shape, dtype = _numbers(fields["shape"]), _TYPES[fields["element_type"]]
                flat = np.frombuffer(weights, dtype, math.prod(shape), int(fields["offset"]))
                self.constants[name] = torch.tensor(flat.reshape(shape))
            elif kind == "Parameter":
                sides = fields["shape"].split(",")[1:]
                self.shape = [None, *(int(n) if n.strip().isdigit() else None for n in sides)]
                self.input = name
            elif kind in _OPERATORS:
                self.steps.append((name, _OPERATORS[kind], fields, sources[name]))
            else:
                raise self._refusal(f"a {kind} layer")
        self.output = min((n for n in layers if layers[n].get("type") == "Result"), key=int)
        self.last_use = {each: name for name, *_, inputs in self.steps for each in inputs}

    def _refusal(self, layer: str) -> MaskgenError:
        return MaskgenError(
            f"{self.path} has {layer}, which only OpenVINO runs: use --device cpu, "
            "or give the model as ONNX"
        )

    @torch.inference_mode()
    @without_tf32()
    def run(self, batch: np.ndarray, device: Any) -> np.ndarray:
        """The same for arrays."""
        return np.asarray(self(torch.from_numpy(batch).to(device)).cpu())

    def __call__(self, batch: Any) -> Any:
        if torch.is_autocast_enabled(batch.device.type):
            batch = batch.to(torch.get_autocast_dtype(batch.device.type))
        if (place := (batch.device, batch.dtype)) not in self._placed:
            self._placed[place] = {
                name: value.to(*place) if value.is_floating_point() else value
                for name, value in self.constants.items()
            }
        values = self._placed[place] | {self.input: batch}
        for name, operator, fields, inputs in self.steps:
            try:
                values[name] = operator(fields, *(values[each] for each in inputs))
            except (ValueError, LookupError, TypeError) as error:
                raise self._refusal(f"a layer with {error}") from error
            for each in inputs:
                if self.last_use[each] == name:
                    values.pop(each, None)
        return values[self.output]
