"""Load recognition models, and train a CBAM-ResNet50. Importing this loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from maskgen.errors import require
from maskgen.models.preprocessing import Preprocessing
from maskgen.recognition.settings import Architecture, DataSettings, TrainSettings

if TYPE_CHECKING:
    from maskgen.models.registry import load_model
    from maskgen.recognition.training.crops import Crops
    from maskgen.recognition.training.loop import History
    from maskgen.recognition.training.train import Trained, train

__all__ = [
    "Architecture", "Crops", "DataSettings", "History", "Preprocessing", "TrainSettings",
    "Trained", "load_model", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "load_model":
        return import_module("maskgen.models.registry").load_model
    if name in ("train", "Trained", "History", "Crops"):
        require("torch", extra="torch")
        return getattr(import_module("maskgen.recognition.training.train"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
