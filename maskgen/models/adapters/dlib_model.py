"""dlib's recogniser as an `Embedder`."""

import numpy as np

from maskgen.errors import SettingsError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.faces.dlib_models import load
from maskgen.models.embedder import Embedder

CHIP_SIZE = 150
# dlib's chip with padding 0.25 is this square of an ArcFace crop, as a median over LFW photos.
_CENTRE, _SIDE = (56.0, 71.6), 100.4
CHIP_POINTS = (ARCFACE_POINTS - _CENTRE) * (CHIP_SIZE / _SIDE) + (CHIP_SIZE - 1) / 2


def load_dlib(device: str) -> Embedder:
    """Load the model that comes with the `face-recognition-models` package."""
    if device not in ("auto", "cpu"):
        raise SettingsError(f"dlib's recogniser runs on the CPU only: leave out --device {device}")
    network = load("face_recognition_model_v1", "dlib_face_recognition_resnet_model_v1.dat")
    return Embedder(
        lambda chips: [network.compute_face_descriptor(np.array(c, order="C")) for c in chips],
        name="dlib",
        preprocessing=f"{CHIP_SIZE}×{CHIP_SIZE} dlib chip with padding 0.25, RGB, 0 to 255, on cpu",
        size=(CHIP_SIZE, CHIP_SIZE),
        points=CHIP_POINTS,
        metric="euclidean",
    )
