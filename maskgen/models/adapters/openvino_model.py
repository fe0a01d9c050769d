"""An OpenVINO model, `.xml` beside `.bin`, as an `Embedder`."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numpy as np

from maskgen.errors import MaskgenError, require
from maskgen.jobs.workers import usable_cores
from maskgen.models.adapters.network_input import Array, wrap_network
from maskgen.models.device import pick_device
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing

_CONVERTER = "openvino.tools.ovc"
# Intel's recogniser takes BGR from 0 to 255, with the five points at these shares of the side.
_INTEL = "face-reidentification-retail-0095"
_INTEL_POINTS = np.array(
    [(0.3156, 0.4616), (0.6826, 0.4616), (0.5003, 0.6405), (0.3495, 0.8247), (0.6534, 0.8247)]
)


def load_openvino(path: Path, device: str, overrides: Preprocessing) -> Embedder:
    """Load a model that takes aligned faces, and whose first output is their embeddings."""

    @cache
    def graph() -> Any:
        from maskgen.models.adapters.openvino_graph import Graph

        return Graph(path)

    @cache
    def opened() -> Callable[[Any], list[Any]]:
        from maskgen.models.adapters.inner_maps import in_steps, torch

        threads = torch.get_num_threads()  # under torchrun, this process's share
        run, shape = _compile(path, threads, maps=True)
        return partial(in_steps, run, step=shape[0], mapper=ThreadPoolExecutor(threads).map)

    def layers(faces: Any) -> list[Any]:
        from maskgen.models.adapters.inner_maps import traced

        return opened()(faces) if faces.device.type == "cpu" else traced(graph(), faces)

    def first(batch: Array) -> Array:
        return outputs(batch)[0]

    if device in ("auto", "cpu"):
        device, run, (outputs, shape) = "cpu", first, _compile(path, usable_cores())
    else:
        run, shape = partial(graph().run, device=pick_device(device)), graph().shape
    intel = _INTEL in path.name or _INTEL.encode() in path.read_bytes()
    if intel:
        overrides = replace(overrides, channels=overrides.channels or "bgr").over(0, 1)
    embedder = wrap_network(path, run, shape, overrides, device, layers=layers)
    if not intel:
        return embedder
    line = embedder.preprocessing.replace("ArcFace alignment", "in Intel's framing")
    return replace(embedder, preprocessing=line, points=_INTEL_POINTS * embedder.size)


def _compile(
    path: Path, threads: int, maps: bool = False
) -> tuple[Callable[[Array], list[Array]], list[int | None]]:
    """Return the model as OpenVINO runs it on the CPU, and the shape of its input."""
    core, weights = _core(), path.with_suffix(".bin")
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    try:
        model = core.read_model(path.read_bytes(), weights.read_bytes())
        if maps:
            from maskgen.models.adapters.inner_maps import show_openvino_maps

            show_openvino_maps(model)
            if model.input().partial_shape[0].is_static:  # each thread takes faces of its own
                options["NUM_STREAMS"] = threads
        compiled = core.compile_model(model, "CPU", options)
    except (OSError, RuntimeError) as error:
        cause = str(error).strip().rpartition("\n")[2][:200]
        raise MaskgenError(f"OpenVINO cannot load {path} with {weights.name}: {cause}") from error
    if len(model.inputs) != 1:
        raise MaskgenError(f"{path} must take one input, a batch of images")
    shape = [side.get_length() if side.is_static else None for side in model.input().partial_shape]
    return lambda batch: [*compiled.create_infer_request().infer([batch]).values()], shape


@cache
def _core() -> Any:
    """Return the process's one `Core`.

    Each swaps in a signal stack of its own. Freed out of order, they leave a freed one in use, and
    the next Ctrl-C or finished child process is then a segmentation fault.
    """
    return _import().Core()


def _import() -> ModuleType:
    """Import OpenVINO without its model converter, which reports each import over the network."""
    sys.modules.setdefault(_CONVERTER, cast(Any, None))
    try:
        return require("openvino", extra="openvino")
    finally:
        if sys.modules.get(_CONVERTER, True) is None:
            del sys.modules[_CONVERTER]
