"""facenet-pytorch's MTCNN, which also finds masked faces. It needs torch, and no dlib."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from maskgen.errors import require
from maskgen.faces.face import Box, Detection
from maskgen.images import Image, Points

_SMALLEST_FACE = 20
_MOST_PIXELS = 8e6  # a larger picture is scaled down first
_THRESHOLDS = (0.6, 0.7, 0.7)
_PYRAMID_STEP = 0.709

# HOG's box, in terms of MTCNN's. `benchmarks/verification_mtcnn.py` fits these on LFW.
_SIDE = 0.971
_TOWARD_POINTS = 0.811
_SHIFT = (0.008, 0.002)


def detect(image: Image, smallest: float = _SMALLEST_FACE) -> list[Detection]:
    """Find the faces of `smallest` pixels or more, the surest first.

    Each box is shaped as HOG's would be, which is what the 68-point model expects.
    """
    return [
        Detection(hog_box(box, five), score, five) for box, score, five in scan(image, smallest)
    ]


def scan(image: Image, smallest: float = _SMALLEST_FACE) -> list[tuple[Points, float, Points]]:
    """Return each face's own MTCNN box (2, 2), its score and its five points (5, 2)."""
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


def box_terms(box: Points, five: Points) -> tuple[Points, float, Points, Points]:
    """Return the box's centre and size, the way to its points' centre, and the face's axes."""
    centre = box.mean(axis=0)
    across = five[1] - five[0]
    x, y = across / max(np.hypot(*across), 1e-6)
    size = float(np.sqrt(np.abs(box[1] - box[0]).prod()))
    return centre, size, five.mean(axis=0) - centre, np.array([[x, y], [-y, x]])


def hog_box(box: Points, five: Points) -> Box:
    """Reshape MTCNN's tall box into the square that HOG would have given."""
    centre, size, toward, axes = box_terms(box, five)
    x, y = (centre + _TOWARD_POINTS * toward + size * (_SHIFT @ axes)).tolist()
    half = _SIDE * size / 2
    return x - half, y - half, x + half, y + half


@cache
def _networks() -> tuple[Any, ...]:
    package = require("facenet_pytorch", extra="torch")
    import torch

    with torch.random.fork_rng(devices=[]):  # building a layer draws from the caller's generator
        return tuple(kind().eval() for kind in (package.PNet, package.RNet, package.ONet))


def _run(image: Image, smallest: float) -> tuple[Points, Points]:
    networks = _networks()
    import torch
    from facenet_pytorch.models.utils.detect_face import detect_face

    with torch.inference_mode():
        boxes, points = detect_face(image, smallest, *networks, _THRESHOLDS, _PYRAMID_STEP, "cpu")
    return np.array(boxes[0], float).reshape(-1, 5), np.array(points[0], float).reshape(-1, 5, 2)
