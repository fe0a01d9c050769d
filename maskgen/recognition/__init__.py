"""Load recognition models, and train a CBAM-ResNet50. Importing this loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from maskgen.errors import require
from maskgen.recognition.settings import Architecture, DataSettings, TrainSettings

if TYPE_CHECKING:
    from maskgen.models.registry import load_model
    from maskgen.recognition.training.train import train

__all__ = ["Architecture", "DataSettings", "TrainSettings", "load_model", "train"]


def __getattr__(name: str) -> Any:
    if name == "load_model":
        return import_module("maskgen.models.registry").load_model
    if name == "train":
        require("torch", extra="torch")
        return import_module("maskgen.recognition.training.train").train
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
