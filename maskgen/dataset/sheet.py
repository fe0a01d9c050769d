"""Sheets of one face under many masks."""

from pathlib import Path

import numpy as np

from maskgen.faces import Face
from maskgen.images import Image, read_image
from maskgen.jobs.manifest import read_manifest
from maskgen.sheets import contact_sheet, write_sheet


def head(image: Image, face: Face) -> Image:
    """Cut out the head around a face."""
    left, top, right, bottom = face.box
    reach = 0.8 * (right - left)
    middle = np.array([(top + bottom) / 2, (left + right) / 2])
    (y0, x0), (y1, x1) = np.maximum([middle - reach, middle + reach], 0).round().astype(int)
    return image[y0:y1, x0:x1].copy()


def write_run_sheet(manifest: Path, path: Path) -> None:
    """Write a sheet of a small run's masked faces, captioned with their templates."""
    masked = [row for row in read_manifest(manifest) if row["status"] == "masked"]
    masked.sort(key=lambda row: row["faces"][0]["template"])
    tiles = [
        head(read_image(manifest.parent / row["output"]), Face.from_dict(row["faces"][0]))
        for row in masked
    ]
    sheet = contact_sheet(tiles, [row["faces"][0]["template"] for row in masked])
    write_sheet(path, sheet, "apply")
