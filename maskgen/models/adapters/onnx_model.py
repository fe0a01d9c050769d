"""Any ONNX face model as an `Embedder`. It needs neither torch nor dlib."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError, SettingsError, require
from maskgen.jobs.workers import usable_cores
from maskgen.models.adapters.network_input import Array, wrap_network
from maskgen.models.device import is_distributed, pick_device
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing

_PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "mps": "CoreMLExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
# Such operators quantise by the range of the whole batch, so one face would change another's
# embedding.
_MIXES_THE_BATCH = b"DynamicQuantize"


def load_onnx(path: Path, device: str, overrides: Preprocessing) -> Embedder:
    """Load a model that takes aligned faces, and perhaps their five points.

    Its first output is their embeddings.
    """
    runtime = require("onnxruntime", extra="onnx")
    available = runtime.get_available_providers()
    chosen = device if device != "auto" else "cuda" if _PROVIDERS["cuda"] in available else "cpu"
    absent = MaskgenError(
        f"ONNX Runtime cannot use {chosen} here: use --device cpu"
        + (", or install onnxruntime-gpu in place of onnxruntime" if chosen == "cuda" else "")
    )
    if _PROVIDERS[chosen] not in available:
        raise absent
    if chosen == "cuda":
        runtime.preload_dlls()  # finds the CUDA libraries that pip installed
    provider = _PROVIDERS[chosen], {"use_tf32": "0"} if chosen == "cuda" else {}
    if chosen == "cuda" and is_distributed():
        provider[1]["device_id"] = str(pick_device(chosen).index)

    def start(threads: int, model: Path | bytes = path) -> Any:
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # failures are raised; many exports declare a batch of 1
        options.intra_op_num_threads = threads
        return runtime.InferenceSession(model, options, providers=[provider])

    cores = usable_cores()
    try:
        singly, session = _MIXES_THE_BATCH in path.read_bytes(), start(cores)
    except Exception as error:  # ONNX Runtime's types have no common base
        raise MaskgenError(f"ONNX Runtime cannot load {path}: {error}") from error
    if _PROVIDERS[chosen] not in session.get_providers():  # it falls back by itself
        if device != "auto":
            raise absent
        chosen = "cpu"
    inputs = sorted(session.get_inputs(), key=lambda each: -len(each.shape))
    output, rest = [session.get_outputs()[0].name], [each.shape[1:] for each in inputs[1:]]
    if (
        not inputs
        or rest not in ([], [[5, 2]], [[10]])
        or any(i.type not in _TYPES for i in inputs)
    ):
        raise MaskgenError(
            f"{path} must take a batch of images, and at most also their five points, (N, 5, 2). "
            f"It takes {', '.join(f'{each.name} {each.shape}' for each in inputs)}"
        )
    if _TYPES[inputs[0].type] is np.uint8:
        overrides = overrides.over(0, 1)
        if np.any(overrides.mean) or np.any(np.array(overrides.std) != 1):
            raise SettingsError(f"{path} takes whole pixels: leave out the mean and std")
    shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
    if singly and shape[:1] == [None]:
        shape[0] = 1
    pooled = shape[:1] == [1] and chosen == "cpu" and cores > 1
    if pooled:  # each core takes faces of its own
        session = start(1)

    def run(batch: Array, *points: Array) -> Array:
        arrays = [batch, *(five.reshape(-1, *rest[0]) for five in points)]
        feed = {
            i.name: a.astype(_TYPES[i.type], copy=False)
            for i, a in zip(inputs, arrays, strict=True)
        }
        return np.asarray(session.run(output, feed)[0])

    @cache
    def opened() -> Any:
        from maskgen.models.adapters.inner_maps import onnx_with_maps

        return start(cores, onnx_with_maps(path))

    def layers(faces: Any) -> list[Any]:
        from maskgen.models.adapters.inner_maps import in_steps

        name, dtype = inputs[0].name, _TYPES[inputs[0].type]
        return in_steps(
            lambda part: opened().run(None, {name: part.astype(dtype)}), faces, shape[0]
        )

    mapper = ThreadPoolExecutor(cores).map if pooled else map
    return wrap_network(path, run, shape, overrides, chosen, mapper, bool(rest), layers)
