"""dlib's recogniser as an `Embedder`. It works offline, and without torch."""

from maskgen.errors import SettingsError
from maskgen.faces.recogniser import CHIP_POINTS, CHIP_SIZE, describe
from maskgen.models.embedder import Embedder


def load_dlib(device: str) -> Embedder:
    """Load the model that comes with the `face-recognition-models` package."""
    if device not in ("auto", "cpu"):
        raise SettingsError(f"dlib's recogniser runs on the CPU only: leave out --device {device}")
    return Embedder(
        describe,
        name="dlib",
        preprocessing=f"{CHIP_SIZE}×{CHIP_SIZE} dlib chip with padding 0.25, RGB, 0 to 255, on cpu",
        size=(CHIP_SIZE, CHIP_SIZE),
        points=CHIP_POINTS,
        metric="euclidean",
    )
