"""The face finder's test sets, as they lie in one folder. docs/finder.md lists them."""

import csv
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from maskgen.images import Image, read_image

Labelled = tuple[Path, np.ndarray]


def fairface(sets: Path) -> list[tuple[Path, dict[str, str]]]:
    """Each photo of `val`, with its age, gender and race."""
    with (sets / "fair_face/fairface_label_val.csv").open() as file:
        rows = [(sets / "fair_face" / row["file"], row) for row in csv.DictReader(file)]
    return [(path, row) for path, row in rows if path.exists()]


def cfp_profiles(sets: Path) -> list[Labelled]:
    """Each profile, with its 30 points."""
    data = sets / "cfp-dataset/Data"
    photos = sorted((data / "Images").rglob("profile/*.jpg"))
    files = (data / "Fiducials" / p.parts[-3] / "profile" / f"{p.stem}.txt" for p in photos)
    return [(p, np.loadtxt(file, delimiter=",")) for p, file in zip(photos, files, strict=True)]


def helen(sets: Path) -> list[Labelled]:
    """Each photo, with iBUG's 68 points counted from 0."""
    files = sorted((sets / "helen/testset").glob("*.pts"))
    return [(f.with_suffix(".jpg"), np.loadtxt(f, comments=list("vn{}")) - 1) for f in files]


def wider(sets: Path) -> list[Labelled]:
    """Each scene at hand, with all its boxes."""
    scenes = []
    for block in (sets / "wider/data/widerface/labelv2/val/labelv2.txt").read_text().split("# "):
        head, *lines = block.splitlines() or ["none"]
        if (path := sets / "wider/data/WIDER_val/images" / head.split()[0]).exists():
            boxes = np.array([line.split()[:4] for line in lines], float)
            scenes.append((path, boxes.reshape(-1, 4)))
    return scenes


def faceless_squares(sets: Path) -> Iterator[Image]:
    """From each WIDER scene that has one, a square of 300 pixels that touches no face."""
    rng = np.random.default_rng(0)
    for path, boxes in wider(sets):
        photo = read_image(path)
        for corner in rng.integers(0, np.maximum(np.subtract(photo.shape[1::-1], 300), 1), (20, 2)):
            if not ((boxes[:, 2:] > corner) & (boxes[:, :2] < corner + 300)).all(axis=1).any():
                yield photo[corner[1] : corner[1] + 300, corner[0] : corner[0] + 300]
                break


def real_masks(sets: Path) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
    """Each scene of the Face Mask Detection set, with its boxes and their classes."""
    for file in sorted((sets / "kaggle/data/xml").glob("*.xml")):
        objects = ElementTree.parse(file).findall("object")
        sides = ("xmin", "ymin", "xmax", "ymax")
        boxes = np.array([[o.findtext(f"bndbox/{side}") for side in sides] for o in objects], float)
        classes = np.array([o.findtext("name") for o in objects])
        yield sets / "kaggle/data/images" / f"{file.stem}.png", boxes, classes


class YuNet:
    """The peer among detectors. Its five points also judge sets that have none of their own."""

    def __init__(self, sets: Path) -> None:
        model = str(sets / "wider/onnx/yunet_n_dynamic.onnx")
        self._detector = cv2.FaceDetectorYN.create(model, "", (320, 320), 0.6)

    def __call__(self, photo: Image) -> np.ndarray:
        """Return a row for each face: x, y, width, height, five points and a score."""
        self._detector.setInputSize(photo.shape[1::-1])
        faces = self._detector.detect(photo[..., ::-1].copy())[1]
        return np.zeros((0, 15)) if faces is None else faces

    def subject(self, chip: Image) -> np.ndarray | None:
        """Return the five points of the face that fills a square picture."""
        half = cv2.resize(chip, (128, 128), interpolation=cv2.INTER_AREA)
        faces = self(cv2.copyMakeBorder(half, 32, 32, 32, 32, cv2.BORDER_CONSTANT))
        faces = faces[faces[:, 3] > 64]
        if not len(faces):
            return None
        five = faces[(faces[:, 2] * faces[:, 3]).argmax(), 4:14].reshape(5, 2)
        return (five - 31.5) * len(chip) / 128 - 0.5
