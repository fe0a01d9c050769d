"""A run's labels as COCO files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np

from maskgen.dataset.labels import Box, ignored, labelled
from maskgen.jobs.manifest import Row, read_manifest
from maskgen.settings import CLASSES

COCO_FILES = {"coco.json": None, "coco-train.json": "train", "coco-val.json": "val"}
"""Each file, and the split that it holds."""


def write_coco(manifest: Path, split: str | None, file: BinaryIO) -> None:
    """Write the COCO file of a manifest, one entry at a time."""
    annotations = (
        {"image_id": image["id"]} | annotation
        for image, row in _images(manifest, split)
        for annotation in _annotations(row)
    )
    sections = {
        "images": (image for image, _ in _images(manifest, split)),
        "annotations": ({"id": number} | each for number, each in enumerate(annotations, 1)),
        "categories": ({"id": number, "name": name} for number, name in enumerate(CLASSES, 1)),
    }
    file.write(b'{"info": {"description": "Faces masked by maskgen"}')
    for section, entries in sections.items():
        file.write(f',\n"{section}": ['.encode())
        file.writelines(f"{',' * bool(n)}\n{json.dumps(e)}".encode() for n, e in enumerate(entries))
        file.write(b"]")
    file.write(b"}\n")


def _images(manifest: Path, split: str | None) -> Iterator[tuple[dict[str, Any], Row]]:
    written = (row for row in read_manifest(manifest) if row["output"])
    for number, row in enumerate(written, 1):
        if split in (None, row["split"]):
            width, height = row["size"]
            yield {"id": number, "file_name": row["output"], "width": width, "height": height}, row


def _annotations(row: Row) -> Iterator[dict[str, Any]]:
    for name, face in labelled(row):
        yield _annotation(name, face["label_box"], face.get("outline", [])) | {"iscrowd": 0}
    # COCO's evaluation lets a crowd region excuse only the detections of its own category.
    for names, box in ignored(row):
        yield from (_annotation(name, box, []) | {"iscrowd": 1, "ignore": 1} for name in names)


def _annotation(name: str, box: Box, polygons: list[list[float]]) -> dict[str, Any]:
    left, top, right, bottom = box
    # pycocotools fails on an empty list.
    polygons = polygons or [[left, top, right, top, right, bottom, left, bottom]]
    areas = (cv2.contourArea(np.array(p, np.float32).reshape(-1, 2)) for p in polygons)
    return {
        "category_id": CLASSES.index(name) + 1,
        "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
        "segmentation": polygons,
        "area": round(sum(areas), 2),
    }
