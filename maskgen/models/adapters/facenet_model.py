"""facenet-pytorch's InceptionResnetV1 as an `Embedder`."""

import hashlib
import io
import pickle
from http.client import HTTPException
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import MaskgenError, SettingsError, require
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.models.device import pick_device, without_tf32
from maskgen.models.embedder import Embedder, Faces
from maskgen.models.preprocessing import Preprocessing

FACENETS = {
    "facenet": "vggface2",
    "facenet-vggface2": "vggface2",
    "facenet-casia-webface": "casia-webface",
}
_RELEASE = "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9"
_FILES = {
    "vggface2": "20180402-114759-vggface2.pt",
    "casia-webface": "20180408-102900-casia-webface.pt",
}
# The published files predate the format that torch can read without running code. So that is
# allowed for these very bytes, known by their SHA-256, and for no others.
_PUBLISHED = {
    "281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
    "7a67afdbbc995fce5e10128675e318799a70698c2f433ba75dd7eb9a2f096e7d",
}
# The model takes MTCNN's box, stretched to a square. That box is this part of an ArcFace crop,
# as a median over LFW photos.
_CENTRE, _BOX = (56.0, 64.5), (78.4, 105.0)
_SMALLEST = 75


def load_facenet(weights: str, device: str, overrides: Preprocessing) -> Embedder:
    """Load the "vggface2" or "casia-webface" weights, downloading them on first use."""
    if overrides.size and overrides.size < _SMALLEST:
        raise SettingsError(f"facenet needs an input of {_SMALLEST} pixels or more")
    package = require("facenet_pytorch", extra="torch")
    import torch
    from facenet_pytorch.models.inception_resnet_v1 import get_torch_home

    target = pick_device(device)
    url = f"{_RELEASE}/{_FILES[weights]}"
    path = Path(get_torch_home(), "checkpoints", _FILES[weights])
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path))
    except (OSError, HTTPException) as error:
        raise MaskgenError(
            f"cannot download facenet's weights ({error}): fetch {url} by other means, "
            f"and save it as {path}"
        ) from error
    network = package.InceptionResnetV1()
    try:
        data = path.read_bytes()
        known = hashlib.sha256(data).hexdigest() in _PUBLISHED
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=not known)
        network.load_state_dict({k: v for k, v in state.items() if not k.startswith("logits.")})
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, LookupError) as error:
        raise MaskgenError(f"{path} is damaged: delete it, and run again") from error
    network.eval().to(target)

    steps, side = overrides.over(mean=127.5, std=128), overrides.size or 160
    scale = side / _BOX[1]
    size = (round(_BOX[0] * scale), side)

    @torch.inference_mode()
    @without_tf32()
    def embed(faces: Faces) -> NDArray[np.float32]:
        batch = steps.apply(np.stack([cv2.resize(face, (side, side)) for face in faces]))
        return network(torch.from_numpy(batch).to(target)).cpu().numpy()

    return Embedder(
        embed,
        name=f"facenet-{weights}",
        preprocessing=f"face box stretched to {side}×{side}, {steps.describe()}, on {target}",
        size=size,
        points=(ARCFACE_POINTS - _CENTRE) * scale + np.subtract(size, 1) / 2,
    )
