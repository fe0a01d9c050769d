"""A `torch.export` file as an `Embedder`, without running any code from it.

`torch.export.load` unpickles parts of the archive, evaluates its shape expressions and guards as
Python, and loads any compiled library inside. So it is never called. This module reads the graph's
JSON and the raw weights, and runs the graph itself, admitting only torch's own tensor operators.
"""

import json
import math
import operator
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from maskgen.errors import MaskgenError, require
from maskgen.models.adapters.inner_maps import traced
from maskgen.models.adapters.network_input import Array, wrap_network
from maskgen.models.device import pick_device, without_tf32
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing

torch = require("torch", extra="torch")

MAX_BYTES = 8 << 30
_SCHEMA = 8
_DTYPES = {
    1: torch.uint8, 2: torch.int8, 3: torch.int16, 4: torch.int32, 5: torch.int64,
    6: torch.float16, 7: torch.float32, 8: torch.float64, 12: torch.bool, 13: torch.bfloat16,
}  # fmt: skip
_ENUMS = {
    "as_scalar_type": _DTYPES,
    "as_layout": {7: torch.strided},
    "as_memory_format": {
        1: torch.contiguous_format, 2: torch.channels_last, 4: torch.preserve_format,
    },
}  # fmt: skip
_SIZE_ARITHMETIC: dict[str, Callable[..., Any]] = {
    f"_operator.{name}": getattr(operator, name)
    for name in "add sub mul floordiv truediv mod neg eq ne lt le gt ge and_ or_".split()  # noqa: SIM905
} | {
    "math.trunc": math.trunc, "torch.sym_int": int, "torch.sym_float": float,
    "torch.sym_max": max, "torch.sym_min": min, "torch.sym_not": operator.not_,
}  # fmt: skip
# An operator that takes any other text is refused, because that text could name a file.
_TEXT_ARGUMENTS = {
    "approximate", "equation", "indexing", "mode", "norm", "ord", "padding", "reduce",
    "rounding_mode",
}  # fmt: skip
_BLOCKS = {  # with the place of the block among the arguments
    "torch.ops.higher_order.wrap_with_autocast": 4,
    "torch.ops.higher_order.wrap_with_set_grad_enabled": 1,
}
_ADVICE = "export the model to ONNX instead"


@dataclass(frozen=True)
class _Name:
    """A value that an earlier step computes."""

    name: str


@dataclass(frozen=True)
class _Step:
    function: Callable[..., Any]
    positional: list[Any]
    keywords: dict[str, Any]
    outputs: list[Any]


def load_exported(path: Path, device: str, overrides: Preprocessing) -> Embedder:
    """Load a file from `torch.export.save`."""
    target = pick_device(device)
    try:
        with zipfile.ZipFile(path) as archive:
            program = _Program(archive, target)
    except MaskgenError as error:
        raise MaskgenError(f"{path}: {error}") from error
    except (
        zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, LookupError, TypeError,
        AttributeError, RuntimeError,
    ) as error:  # fmt: skip
        raise MaskgenError(
            f"{path} is damaged, or is not from torch.export.save in torch 2.9 or later: "
            f"save it again, or {_ADVICE}"
        ) from error
    layers = None if program.shape[:1] != [None] else partial(traced, program.forward)
    return wrap_network(path, program.run, program.shape, overrides, str(target), layers=layers)


class _Program:
    def __init__(self, archive: zipfile.ZipFile, device: Any) -> None:
        self.device = device
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise MaskgenError(f"it unpacks to more than {MAX_BYTES >> 30} GB")
        root = archive.namelist()[0].partition("/")[0]
        model = json.loads(archive.read(f"{root}/models/model.json"))
        if model["schema_version"]["major"] != _SCHEMA:
            raise MaskgenError(f"its format is not version {_SCHEMA}: {_ADVICE}")
        graph, signature = (model["graph_module"][part] for part in ("graph", "signature"))
        stored = self._read_tensors(archive, root)
        self.weights, inputs = {}, []
        for entry in signature["input_specs"]:
            ((kind, spec),) = entry.items()
            if kind in ("parameter", "buffer", "tensor_constant"):
                self.weights[spec["arg"]["name"]] = stored[spec[f"{kind}_name"]]
            elif kind != "constant_input":
                inputs.append(spec["arg"].get("as_tensor"))
        if len(inputs) != 1 or not inputs[0]:
            raise MaskgenError("the model must take one input, a batch of images")
        self.input = inputs[0]["name"]
        declared = graph["tensor_values"][self.input]
        self.shape = [int(n["as_int"]) if "as_int" in n else None for n in declared["sizes"]]
        self.dtype = _DTYPES[declared["dtype"]]
        if not self.dtype.is_floating_point:
            raise MaskgenError(f"the model must take floating-point pixels: {_ADVICE}")
        outputs = [
            spec["user_output"] for spec in signature["output_specs"] if "user_output" in spec
        ]
        self.output = outputs[0]["arg"]["as_tensor"]["name"]
        self.steps = list(self._read_steps(graph, ""))
        # Each value is freed after its last use, or memory would grow with the network's depth.
        last_use = {}
        for index, step in enumerate(self.steps):
            for name in _names([*step.positional, *step.keywords.values()]):
                last_use[name] = index
        last_use.pop(self.output, None)
        self.spent: list[list[str]] = [[] for _ in self.steps]
        for name, index in last_use.items():
            self.spent[index].append(name)

    def _read_tensors(self, archive: zipfile.ZipFile, root: str) -> dict[str, Any]:
        tensors, storages = {}, {}
        for kind in ("weights", "constants"):
            folder = f"{root}/data/{kind}"
            config = json.loads(archive.read(f"{folder}/model_{kind}_config.json"))["config"]
            for name, entry in config.items():
                if entry["use_pickle"]:
                    raise MaskgenError(f"{name!r} is a pickle, which could run code: {_ADVICE}")
                meta = entry["tensor_meta"]
                member, dtype = f"{folder}/{entry['path_name']}", _DTYPES[meta["dtype"]]
                if member not in storages:
                    data = bytearray(archive.read(member)) or bytearray(8)
                    storages[member] = torch.frombuffer(data, dtype=torch.uint8).to(self.device)
                sizes, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
                flat = storages[member].view(dtype)
                tensors[name] = flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])
        return tensors

    def _read_steps(self, graph: dict[str, Any], scope: str) -> Iterator[_Step]:
        """Blocks under `autocast` or `no_grad` are graphs of their own, and run as plain steps."""

        def names(arguments: list[Any], within: str) -> list[Any]:
            return [self._read_value(argument, within) for argument in arguments]

        for number, node in enumerate(graph["nodes"]):
            if node["target"] in _BLOCKS:
                block, *given = (each["arg"] for each in node["inputs"][_BLOCKS[node["target"]] :])
                block, inner = block["as_graph"]["graph"], f"{scope}{number}/"
                yield _Step(list, [names(given, scope)], {}, [names(block["inputs"], inner)])
                yield from self._read_steps(block, inner)
                results = names(block["outputs"], inner)
                yield _Step(list, [results], {}, [names(node["outputs"], scope)])
            elif not node["target"].startswith("torch.ops.aten._assert_"):
                yield self._read_step(node, scope)

    def _read_step(self, node: dict[str, Any], scope: str) -> _Step:
        function = _operator(node["target"])
        positional, keywords = [], {}
        for given in node["inputs"]:
            name, value = given["name"], self._read_value(given["arg"], scope)
            if name in ("training", "train") and value is True:
                raise MaskgenError("it was exported in training mode: call model.eval() first")
            if given["kind"] == 2:
                keywords[name] = value
            else:
                positional.append(value)
        outputs = [self._read_value(output, scope) for output in node["outputs"]]
        return _Step(function, positional, keywords, outputs)

    def _read_value(self, argument: dict[str, Any], scope: str) -> Any:
        ((kind, value),) = argument.items()
        plain = {"as_int": int, "as_float": float, "as_bool": bool, "as_string": str}
        if kind in plain:
            return plain[kind](value)
        if kind in _ENUMS:
            return _ENUMS[kind][value]
        if kind in ("as_none", "as_device"):
            return None if kind == "as_none" else self.device
        if kind in ("as_tensor", "as_name"):
            return _Name(scope + str(value["name"] if kind == "as_tensor" else value))
        if kind in ("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"):
            return self._read_value(value, scope)
        if kind.endswith("s") and kind != "as_strings":
            return [self._read_value({kind[:-1]: item}, scope) for item in value]
        raise MaskgenError(f"it has an argument of the kind {kind!r}: {_ADVICE}")

    @torch.inference_mode()
    @without_tf32()
    def run(self, batch: Array) -> Array:
        return self.forward(torch.from_numpy(batch)).float().cpu().numpy()

    def forward(self, batch: Any) -> Any:
        values = self.weights | {self.input: batch.to(self.device, self.dtype)}

        def fetch(item: Any) -> Any:
            if isinstance(item, list):
                return list(map(fetch, item))
            return values[item.name] if isinstance(item, _Name) else item

        def store(item: Any, result: Any) -> None:
            if isinstance(item, list):
                for part in zip(item, result, strict=True):
                    store(*part)
            elif isinstance(item, _Name):
                values[item.name] = result

        for step, spent in zip(self.steps, self.spent, strict=True):
            keywords = {name: fetch(value) for name, value in step.keywords.items()}
            result = step.function(*fetch(step.positional), **keywords)
            if step.outputs:
                store(step.outputs[0] if len(step.outputs) == 1 else step.outputs, result)
            for name in spent:
                del values[name]
        return values[self.output]


def _names(item: Any) -> list[str]:
    if isinstance(item, list):
        return [name for part in item for name in _names(part)]
    return [item.name] if isinstance(item, _Name) else []


def _operator(target: str) -> Callable[..., Any]:
    """Find an operator that works on tensors or sizes, and refuse all else."""
    if target in _SIZE_ARITHMETIC:
        return _SIZE_ARITHMETIC[target]
    if match := re.fullmatch(r"torch\.ops\.aten\.(\w+)\.(\w+)", target):
        found = getattr(getattr(torch.ops.aten, match[1], None), match[2], None)
        # TorchScript's built-ins, such as `save`, share the namespace but have no kernel.
        if isinstance(found, torch._ops.OpOverload) and torch._C._dispatch_has_kernel(found.name()):
            texts = {given.name for given in found._schema.arguments if "str" in str(given.type)}
            if texts <= _TEXT_ARGUMENTS:
                return found
    raise MaskgenError(f"it calls {target[:80]!r}, which is not a plain operator: {_ADVICE}")
