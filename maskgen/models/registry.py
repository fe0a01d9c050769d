"""Load any supported recognition model behind one interface."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from maskgen.errors import MaskgenError, SettingsError
from maskgen.models.cbam.checkpoint_file import REFERENCE
from maskgen.models.device import check_device
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing

__all__ = ["DEFAULT_MODEL", "Embedder", "Preprocessing", "load_model", "load_models"]

DEFAULT_MODEL = REFERENCE
FACENETS = {
    "facenet": "vggface2",
    "facenet-vggface2": "vggface2",
    "facenet-casia-webface": "casia-webface",
}
SUFFIXES = (".onnx", ".pt2", ".safetensors")


def takes_preprocessing(spec: str | Path) -> bool:
    """Say whether the model's preprocessing is open to change, or is part of the model."""
    return str(spec) in FACENETS or Path(spec).suffix.lower() in (".onnx", ".pt2")


def load_model(
    spec: str | Path = DEFAULT_MODEL,
    device: str = "auto",
    preprocessing: Preprocessing | None = None,
) -> Embedder:
    """Load a model by name, or from a file.

    `spec` is "reference" (the bundled CBAM-ResNet50), "dlib", "facenet" (or
    "facenet-casia-webface"), an `.onnx` file, a `.pt2` file from `torch.export`, or a
    `.safetensors` checkpoint from `maskgen train`. `preprocessing` overrides the convention of a
    facenet, ONNX or `.pt2` model.

    >>> load_model("dlib").size
    (150, 150)
    """
    check_device(device)
    name, path = str(spec), Path(spec)
    suffix = path.suffix.lower()
    overrides = preprocessing or Preprocessing()
    if name not in (REFERENCE, "dlib", *FACENETS):
        if suffix not in SUFFIXES:
            raise SettingsError(
                f"unknown model {name}: give {REFERENCE}, dlib, {', '.join(FACENETS)}, or a file "
                f"ending in {', '.join(SUFFIXES)} (torch.export.save writes a torch model as .pt2)"
            )
        if not path.is_file():
            raise MaskgenError(f"the model file {path} does not exist")
    if overrides != Preprocessing() and not takes_preprocessing(spec):
        raise SettingsError(f"{name} has its own preprocessing, which cannot be changed")

    # Each adapter is imported on demand, so that one model never needs another's library.
    if name == REFERENCE:
        from maskgen.models.cbam.reference_model import load_reference

        return load_reference(device)
    if name == "dlib":
        from maskgen.models.dlib_model import load_dlib

        return load_dlib(device)
    if name in FACENETS:
        from maskgen.models.facenet_model import load_facenet

        return load_facenet(FACENETS[name], device, overrides)
    if suffix == ".onnx":
        from maskgen.models.onnx_model import load_onnx

        return load_onnx(path, device, overrides)
    if suffix == ".pt2":
        from maskgen.models.exported_model import load_exported

        return load_exported(path, device, overrides)
    return import_module("maskgen.models.cbam.checkpoint").load_embedder(path, device)


def load_models(
    specs: Sequence[str | Path], device: str, preprocessing: Preprocessing
) -> list[Embedder]:
    """Load models to compare, or the default one. `preprocessing` goes to those that take it."""
    specs = list(dict.fromkeys(specs)) or [DEFAULT_MODEL]
    none_does = not any(map(takes_preprocessing, specs))  # then any change is refused
    models = [
        load_model(spec, device, preprocessing if none_does or takes_preprocessing(spec) else None)
        for spec in specs
    ]
    names = [model.name for model in models]
    return [
        replace(model, name=str(spec)) if names.count(model.name) > 1 else model
        for spec, model in zip(specs, models, strict=True)
    ]
