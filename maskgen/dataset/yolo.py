"""A run's labels as YOLO files."""

import math
from pathlib import Path, PurePosixPath

import numpy as np

from maskgen.dataset.labels import Box, ignored, labelled
from maskgen.images import Image
from maskgen.jobs.manifest import Row, read_manifest
from maskgen.settings import CLASSES

DATA_FILE = "data.yaml"

_GREY = 114  # with which YOLO pads its images


def beside(image: str, folder: str, suffix: str) -> str:
    """Return the path of an image's file in another top folder."""
    return PurePosixPath(folder, image.partition("/")[2]).with_suffix(suffix).as_posix()


def label_path(image: str) -> str:
    return beside(image, "labels", ".txt")


def label_file(row: Row) -> bytes:
    """Return a line for each face: its class, centre, width and height, as shares of the image."""
    lines = []
    for name, face in labelled(row):
        low, high = np.reshape(face["label_box"], (2, 2)) / row["size"]
        numbers = " ".join(f"{number:.6f}" for number in (*(low + high) / 2, *high - low))
        lines.append(f"{CLASSES.index(name)} {numbers}\n")
    return "".join(lines).encode()


def data_file(manifest: Path) -> bytes:
    """Return `data.yaml`. Trainers need both splits, so one without images names the other."""
    splits = sorted({row["split"] for row in read_manifest(manifest) if row["output"]} or {"train"})
    names = "".join(f"  {number}: {name}\n" for number, name in enumerate(CLASSES))
    folders = f"train: images/{splits[0]}\nval: images/{splits[-1]}\n"
    return f"{folders}nc: {len(CLASSES)}\nnames:\n{names}".encode()


def hide_ignored(image: Image, row: Row) -> bool:
    """Paint the ignore regions grey, which YOLO cannot express otherwise. Tell if there are any."""
    regions = ignored(row)
    faces = [(at := _area(face["label_box"]), image[at].copy()) for _, face in labelled(row)]
    for _, box in regions:
        image[_area(box)] = _GREY
    for at, pixels in faces:
        image[at] = pixels
    return bool(regions)


def _area(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = box
    return np.s_[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
