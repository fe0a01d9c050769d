"""From a model's name, file or run folder to an `Embedder`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from maskgen.errors import SettingsError, out_of_memory
from maskgen.models import hub
from maskgen.models.adapters.dlib_model import load_dlib
from maskgen.models.adapters.facenet_model import FACENETS, load_facenet
from maskgen.models.adapters.onnx_model import load_onnx
from maskgen.models.adapters.openvino_model import load_openvino
from maskgen.models.cbam.checkpoint_file import REFERENCE, find, is_foreign
from maskgen.models.cbam.reference_model import load_reference
from maskgen.models.device import check_device
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing

NAMES = (REFERENCE, "dlib", *FACENETS)
SUFFIXES = (".onnx", ".pt2", ".safetensors", ".pt", ".pth", ".xml")
_IRESNET = "iresnet"
_OPEN_PREPROCESSING = (*FACENETS, ".onnx", ".pt2", ".xml", _IRESNET)


def model_file(spec: str | Path) -> Path | None:
    """Return the user's file that `spec` stands for, or None for a model that goes by its name."""
    if str(spec) in NAMES:
        return None
    if str(spec).startswith(hub.PREFIX):
        return hub.download(str(spec), SUFFIXES).path
    if not Path(spec).is_dir() and Path(spec).suffix.lower() not in SUFFIXES:
        raise SettingsError(
            f"unknown model {spec}: give {', '.join(NAMES)}, a folder from maskgen train, "
            f"hf:OWNER/REPO/FILE, or a file ending in {', '.join(SUFFIXES)}"
        )
    return find(str(spec))


def _kind(spec: str | Path) -> str:
    if (path := model_file(spec)) is None:
        return str(spec)
    suffix = path.suffix.lower()
    bare = suffix in (".pt", ".pth") or (suffix == ".safetensors" and is_foreign(path))
    return _IRESNET if bare else suffix


def load_model(
    spec: str | Path = REFERENCE,
    device: str = "auto",
    preprocessing: Preprocessing | None = None,
    *,
    mixed_precision: bool = False,
) -> Embedder:
    """Load any model that `--model` takes.

    Args:
        spec: "reference" (the bundled CBAM-ResNet50), "dlib", "facenet", "facenet-casia-webface",
            an `.onnx` file, a `.pt2` file from `torch.export`, an OpenVINO `.xml`, IResNet weights
            from arcface_torch, a run folder or `.safetensors` checkpoint from `maskgen train`, or
            any such file on the Hugging Face Hub, as "hf:OWNER/REPO/FILE[@REVISION]".
        device: "auto", "cpu", "cuda" or "mps".
        preprocessing: overrides what a model is given, except dlib's and maskgen's own.
        mixed_precision: run a checkpoint in 16 bits where the device has them. That is faster,
            and makes scores depend a little on the machine.

    Returns:
        A function from (N, height, width, 3) RGB `uint8` faces to (N, D) embeddings.

    >>> load_model().size
    (112, 112)
    """
    check_device(device)
    with out_of_memory(f"while loading {spec}: free some, or choose another --device"):
        model = _load(spec, device, preprocessing or Preprocessing(), mixed_precision)
    if not str(spec).startswith(hub.PREFIX):
        return model
    _, name, revision = hub.download(str(spec), SUFFIXES)
    note = f"{model.note} From {str(spec).partition('@')[0]}@{revision}".strip()
    return replace(model, name=name, revision=revision, note=note)


def _load(
    spec: str | Path, device: str, overrides: Preprocessing, mixed_precision: bool
) -> Embedder:
    kind, path = _kind(spec), model_file(spec) or Path(spec)
    if overrides != Preprocessing() and kind not in _OPEN_PREPROCESSING:
        raise SettingsError(f"{spec} has its own preprocessing, which cannot be changed")
    if kind == ".safetensors":  # this adapter and the next two import torch
        from maskgen.models.cbam.checkpoint import load_embedder

        return load_embedder(path, device, mixed_precision)
    if kind == ".pt2":
        from maskgen.models.adapters.exported_model import load_exported

        return load_exported(path, device, overrides)
    if kind == _IRESNET:
        from maskgen.models.adapters.iresnet_model import load_iresnet

        return load_iresnet(path, device, overrides)
    if kind == ".xml":
        return load_openvino(path, device, overrides)
    if kind == ".onnx":
        return load_onnx(path, device, overrides)
    if kind in FACENETS:
        return load_facenet(FACENETS[kind], device, overrides)
    return load_dlib(device) if kind == "dlib" else load_reference(device, mixed_precision)


def load_models(
    specs: Sequence[str | Path], device: str, preprocessing: Preprocessing, mixed_precision: bool
) -> list[Embedder]:
    """Load models to compare, or the default one. `preprocessing` goes to those that take it."""
    specs = list(dict.fromkeys(specs)) or [REFERENCE]
    takers = [spec for spec in specs if _kind(spec) in _OPEN_PREPROCESSING] or specs
    models = [
        load_model(
            spec, device, preprocessing if spec in takers else None, mixed_precision=mixed_precision
        )
        for spec in specs
    ]
    names = [model.name for model in models]
    return [
        replace(model, name=str(spec)) if names.count(model.name) > 1 else model
        for spec, model in zip(specs, models, strict=True)
    ]
