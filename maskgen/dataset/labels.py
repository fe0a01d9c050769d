"""Coverage pictures and the COCO file, for people who train mask detectors."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np

from maskgen.jobs.manifest import Row, read_manifest
from maskgen.masking.draw import Coverage
from maskgen.settings import WEARS

COCO = "coco.json"
CLASSES = (*WEARS, "no-mask")


def label_name(output: str) -> str:
    return f"maskgen-labels/{output}.png"


def coverage_png(shape: tuple[int, ...], covered: list[Coverage]) -> bytes:
    """Return a grey PNG of the photo's size: the opacity of the fabric, without straps."""
    plane = np.zeros(shape[:2], np.uint8)
    for coverage in covered:
        plane[coverage.box] = np.maximum(plane[coverage.box], coverage.opacity)
    return cv2.imencode(".png", plane)[1].tobytes()


def outline(coverage: Coverage) -> list[list[float]]:
    """Return the fabric's outline as COCO polygons, in which a pixel's centre is at 0.5."""
    inside = cv2.resize(coverage.opacity, None, fx=2, fy=2) >= 128
    contours, _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    corner = (coverage.box[1].start, coverage.box[0].start)
    polygons = (cv2.approxPolyDP(contour, 0.8, True)[:, 0] for contour in contours)
    return [((p + 0.5) / 2 + corner).ravel().tolist() for p in polygons if len(p) >= 3]


def write_coco(manifest: Path, file: BinaryIO) -> None:
    """Write the COCO file of a manifest, one entry at a time."""
    sections = {
        "images": (image for image, _ in _images(manifest)),
        "annotations": _annotations(manifest),
        "categories": ({"id": number, "name": name} for number, name in enumerate(CLASSES, 1)),
    }
    file.write(b'{"info": {"description": "Faces masked by maskgen"}')
    for section, entries in sections.items():
        file.write(f',\n"{section}": ['.encode())
        file.writelines(f"{',' * bool(n)}\n{json.dumps(e)}".encode() for n, e in enumerate(entries))
        file.write(b"]")
    file.write(b"}\n")


def _images(manifest: Path) -> Iterator[tuple[dict[str, Any], Row]]:
    written = (row for row in read_manifest(manifest) if row["output"])
    for number, row in enumerate(written, 1):
        width, height = row["size"]
        yield {"id": number, "file_name": row["output"], "width": width, "height": height}, row


def _annotations(manifest: Path) -> Iterator[dict[str, Any]]:
    faces = ((image, face) for image, row in _images(manifest) for face in row["faces"])
    for number, (image, face) in enumerate(faces, 1):
        corners = np.clip(np.reshape(face["box"], (2, 2)), 0, (image["width"], image["height"]))
        size = corners[1] - corners[0]
        polygons = face.get("outline", [])
        areas = [cv2.contourArea(np.array(p, np.float32).reshape(-1, 2)) for p in polygons]
        (left, top), (right, bottom) = corners.tolist()
        yield {
            "id": number,
            "image_id": image["id"],
            "category_id": CLASSES.index(face.get("wear", "no-mask")) + 1,
            "bbox": np.append(corners[0], size).round(2).tolist(),
            # pycocotools fails on an empty list.
            "segmentation": polygons or [[left, top, right, top, right, bottom, left, bottom]],
            "area": round(sum(areas) or float(size.prod()), 2),
            "iscrowd": 0,
        }
