"""facenet-pytorch's MTCNN. It needs torch."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from maskgen.errors import require
from maskgen.images import Image, Points

_SMALLEST_FACE = 20
_MOST_PIXELS = 8e6  # a larger picture is scaled down first
_THRESHOLDS = (0.6, 0.7, 0.7)
_PYRAMID_STEP = 0.709


def scan(image: Image, smallest: float = _SMALLEST_FACE) -> list[tuple[Points, float, Points]]:
    """Return each face's box (2, 2), its score and its five points (5, 2)."""
    height, width = image.shape[:2]
    scale = min(1.0, (_MOST_PIXELS / (height * width)) ** 0.5)
    if min(height, width) * scale < _SMALLEST_FACE:
        return []
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    smallest = min(max(smallest * scale, _SMALLEST_FACE), min(image.shape[:2]) - 1)
    pad = 0
    boxes, points = _run(image, smallest)
    if not len(boxes):  # a face that overfills the frame needs room around it
        pad = min(image.shape[:2]) // 4
        padded = cv2.copyMakeBorder(image, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
        boxes, points = _run(padded, max(smallest, 2 * pad))
    return [
        ((box[:4].reshape(2, 2) - pad) / scale, float(box[4]), (five - pad) / scale)
        for box, five in sorted(zip(boxes, points, strict=True), key=lambda found: -found[0][4])
    ]


@cache
def _networks() -> tuple[Any, ...]:
    package = require("facenet_pytorch", extra="torch")
    import torch

    with torch.random.fork_rng(devices=[]):  # building a layer draws from the caller's generator
        networks = [kind(pretrained=False) for kind in (package.PNet, package.RNet, package.ONet)]
    # The package's own files, trusted like its code. They are too old for `weights_only`.
    for network, name in zip(networks, ("pnet.pt", "rnet.pt", "onet.pt"), strict=True):
        path = Path(package.__path__[0], "data", name)
        network.load_state_dict(torch.load(path, weights_only=False))
    return tuple(network.eval() for network in networks)


def _run(image: Image, smallest: float) -> tuple[Points, Points]:
    networks = _networks()
    import torch
    from facenet_pytorch.models.utils.detect_face import detect_face

    with torch.inference_mode():
        boxes, points = detect_face(image, smallest, *networks, _THRESHOLDS, _PYRAMID_STEP, "cpu")
    return np.array(boxes[0], float).reshape(-1, 5), np.array(points[0], float).reshape(-1, 5, 2)
