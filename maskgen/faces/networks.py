"""The face finder's networks, as functions. They are safe to call from several threads."""

import cmath
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import MaskgenError
from maskgen.faces.face import Face
from maskgen.faces.frame import CROP_MARGIN, CROP_SIDE, Frame
from maskgen.images import Image, Points

WEIGHTS = Path(__file__).with_name("weights")
STRIDE = 8
"""Pixels between the detector's cells."""
USUAL_SIZE = 22
"""The middle of the 12 to 38 pixels of face that the detector knows."""
MARGIN = 8
"""Black pixels around a level that is so small that a face may overfill it."""
SMALL_LEVEL = 45

_NEIGHBOURS = np.ones((3, 3), np.uint8)
Network = Callable[[Image], NDArray[np.float32]]


def in_onnx_runtime(model: bytes) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more only slow a network this small
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda pixels: session.run(["output"], {"pixels": pixels[None].astype(np.float32)})[0][0]


def in_opencv(model: bytes) -> Network:
    """The slower runtime, for the Pythons that ONNX Runtime has no wheel for."""
    network, lock = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8)), threading.Lock()

    def run(pixels: Image) -> NDArray[np.float32]:
        with lock:
            network.setInput(pixels[None].astype(np.float32))
            return network.forward()[0].copy()

    return run


@cache
def load(name: str) -> Network:
    path = WEIGHTS / f"{name}.onnx"
    runtime = in_onnx_runtime if find_spec("onnxruntime") else in_opencv
    try:
        return runtime(path.read_bytes())
    except Exception as error:  # each runtime has its own kinds
        raise MaskgenError(f"cannot load {path}: install maskgen again ({error})") from error


def _probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


@dataclass(frozen=True)
class Proposal:
    """Where the detector thinks that a face may be."""

    frame: Frame
    score: float


@dataclass(frozen=True, eq=False)
class Fit:
    """What the landmark network sees in one frame. Most are no face, and need no more work."""

    start: Frame
    """The frame that was given."""
    in_crop: NDArray[np.float32]
    """(68, 3): x, y and depth, in pixels of the network's input."""
    confidence: float
    mask_chance: float

    @property
    def wears_mask(self) -> bool:
        return self.mask_chance > 0.5

    @cached_property
    def landmarks(self) -> Points:
        pixel = self.start.edge * CROP_MARGIN / CROP_SIDE
        corner = self.start.centre - pixel * (CROP_SIDE - 1) / 2 * (1 + 1j)
        return (self.in_crop[:, :2].astype(float).view(complex) * pixel + corner).view(float)

    @property
    def depth(self) -> Points:
        return self.in_crop[:, 2].astype(float) * (self.start.size * CROP_MARGIN / CROP_SIDE)

    @cached_property
    def frame(self) -> Frame:
        """Of the landmarks. It differs from `start` if that was off the face."""
        return Frame.of(self.landmarks)

    def face(self, found_by: str) -> Face:
        details = self.depth, self.confidence, self.wears_mask
        return Face(self.frame.box, self.landmarks, found_by, *details)


class Pyramid:
    """A photo, halved again and again as the networks need it. Level 0 is the photo."""

    def __init__(self, image: Image) -> None:
        self.shape = image.shape[:2]
        self._levels = [image]
        self.coarsest = max(int(math.log2(min(self.shape) / 16)), 0)
        """The last level that is 16 pixels wide and high."""

    def _level(self, level: float) -> Image:
        if not isinstance(level, int):
            return cv2.resize(self._levels[0], None, None, 2**-level, 2**-level)
        while len(self._levels) <= level:
            half = cv2.resize(self._levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA)
            self._levels.append(half)
        return self._levels[level]

    def propose(self, level: float, least: float) -> list[Proposal]:
        """Run the detector on one level. Return each peak that scores `least` or more."""
        pixels, scale, corner = self._level(level), 2**level, 0.5 + 0.5j
        if min(pixels.shape[:2]) < SMALL_LEVEL:
            pixels = cv2.copyMakeBorder(pixels, *[MARGIN] * 4, cv2.BORDER_CONSTANT)
            corner -= MARGIN * (1 + 1j)
        maps = load("detector")(pixels)
        floor = math.log(least / (1 - least))
        rows, columns = (maps[0] >= np.maximum(cv2.dilate(maps[0], _NEIGHBOURS), floor)).nonzero()
        found = []
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            logit, x, y, size, cos, sin = maps[:, row, column].tolist()
            centre = (complex(column + x, row + y) * STRIDE + corner) * scale - (0.5 + 0.5j)
            edge = cmath.rect(USUAL_SIZE * math.exp(size) * scale, math.atan2(sin, cos))
            found.append(Proposal(Frame(centre, edge), _probability(logit)))
        return found

    def crop(self, frame: Frame) -> Image:
        """Return the landmark network's input. What lies beyond the photo is black."""
        reduction = max(frame.size * CROP_MARGIN / CROP_SIDE, 1)
        level = min(int(math.log2(reduction)), self.coarsest)
        centre = (frame.centre + (0.5 + 0.5j)) / 2**level - (0.5 + 0.5j)
        matrix = Frame(centre, frame.edge / 2**level).to_crop()
        return cv2.warpAffine(self._level(level), matrix, (CROP_SIDE, CROP_SIDE))

    def fit(self, frame: Frame, network: str = "landmarks") -> Fit:
        """Run the landmark network on one frame."""
        output = load(network)(self.crop(frame))
        good, masked = output[204:].tolist()
        return Fit(frame, output[:204].reshape(68, 3), _probability(good), _probability(masked))

    def mask_logit(self, frame: Frame) -> float:
        """Judge again whether a face has a mask, at three sizes and in the mirror."""
        crops = [self.crop(Frame(frame.centre, frame.edge * zoom)) for zoom in (0.88, 1, 1.12)]
        crops += [cv2.flip(crop, 1) for crop in crops]
        return float(np.mean([load("landmarks")(crop)[205] for crop in crops]))
