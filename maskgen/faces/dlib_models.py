"""dlib's HOG detector and 68-point model, as the MLFW paper uses them."""

import threading
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from types import ModuleType
from typing import Any

from maskgen.errors import MaskgenError, require
from maskgen.faces.face import Face
from maskgen.images import Image

PREDICTOR = "shape_predictor_68_face_landmarks.dat"

_MOST_PIXELS_DOUBLED = 4e6
_REINSTALL = "pip install --force-reinstall face-recognition-models"

# A detector keeps its last picture's features, so two threads in one would mix their boxes.
_scanning = threading.Lock()


def library() -> ModuleType:
    """Import dlib, or say how to install it."""
    return require("dlib", extra="dlib")


def model_path(name: str) -> str:
    """Locate one of dlib's model files. Their package cannot be imported under new setuptools."""
    try:
        package = distribution("face-recognition-models")
    except PackageNotFoundError as error:
        raise MaskgenError(f"dlib's models are missing: run {_REINSTALL}") from error
    return str(package.locate_file(f"face_recognition_models/models/{name}"))


def read_model(name: str, crc32: int) -> bytes:
    """Return a model file's bytes, which must have this checksum."""
    path = model_path(name)
    with suppress(OSError):
        if zlib.crc32(data := Path(path).read_bytes()) == crc32:
            return data
    raise MaskgenError(f"{path} is missing or damaged: run {_REINSTALL}")


@cache
def predictor() -> Any:
    """Load the 68-point model, once."""
    build, path = library().shape_predictor, model_path(PREDICTOR)
    try:
        if path.isascii():
            return build(path)
        model = build.__new__(build)  # on Windows, dlib cannot open a path with other characters
        model.__setstate__((Path(path).read_bytes(),))
    except (RuntimeError, OSError) as error:
        raise MaskgenError(f"{path} is missing or damaged: run {_REINSTALL}") from error
    return model


@cache
def _detector() -> Any:
    return library().get_frontal_face_detector()


def detect(image: Image) -> list[Face]:
    """Return the faces that HOG finds at twice the picture's size, with their 68 points."""
    predict = predictor()
    image = image.copy()  # dlib takes only whole, writable arrays
    with _scanning:
        boxes = _detector()(image, int(image.size / 3 <= _MOST_PIXELS_DOUBLED))
    points: list[Any] = [[(p.x, p.y) for p in predict(image, box).parts()] for box in boxes]
    return [
        Face((box.left(), box.top(), box.right(), box.bottom()), landmarks, "hog")
        for box, landmarks in zip(boxes, points, strict=True)
    ]
