"""Faces from an earlier run's manifest, and whether they still belong to a photo."""

import itertools
import zlib
from pathlib import Path

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces import Face
from maskgen.faces.search import Search
from maskgen.images import Image
from maskgen.jobs.manifest import Row, read_manifest, row_name, rows_at
from maskgen.masking.light import sample

NO_FACE = "no face was found"

_BROWS_AND_EYES = np.r_[17:27, 36:48]
_SAME_PHOTO = 6  # mean difference in levels, which saving as a JPEG again stays within
_ROWS_CHECKED_FIRST = 100


def glimpse(pixels: Image, face: Face) -> bytes:
    """Return the green at the brows and eyes. It tells a photo even when masked or resaved."""
    return sample(pixels, face.landmarks[_BROWS_AND_EYES])[:, 1].tobytes()


def check_manifest(path: Path) -> None:
    """Refuse a manifest whose faces are in the wrong form, before a run starts with it."""
    for row in itertools.islice(read_manifest(path), _ROWS_CHECKED_FIRST):
        _faces(path, row)


def stored_faces(
    path: Path, offsets: list[int], data: bytes, pixels: Image, everyone: bool
) -> Search | None:
    """Return the faces in these rows, unless they are another photo's, or some were left out."""
    for row in rows_at(path, offsets):
        faces = [face for face in _faces(path, row) if face.found_by != "centre"]
        others = row.get("other_faces")
        others = int(others) if isinstance(others, int | float) and 0 < others < 1e6 else 0
        if faces and _is_of(row, data, pixels, faces[0]) and not (everyone and others):
            return Search(faces) if everyone else Search(faces[:1], others + len(faces) - 1)
    return None


def stored_miss(path: Path, offsets: list[int], data: bytes) -> bool:
    """Tell whether these rows say that a search of this very file found nothing."""
    checksum = zlib.crc32(data)
    rows = rows_at(path, offsets)
    return any((row.get("reason"), row.get("crc32")) == (NO_FACE, checksum) for row in rows)


def _faces(path: Path, row: Row) -> list[Face]:
    try:
        faces = [Face.from_dict(fields) for fields in row["faces"]]
        for face in faces:
            left, right, _, mouth, _ = (face.five_points @ (1, 1j)).tolist()
            if ((mouth - left) * (right - left).conjugate()).imag < 1:
                raise MaskgenError("its landmarks do not form a face: give x then y, in pixels")
    except MaskgenError as error:
        raise MaskgenError(f"{path}, {row_name(row)}: {error}") from error
    return faces


def _is_of(row: Row, data: bytes, pixels: Image, face: Face) -> bool:
    if row.get("size") not in (None, list(pixels.shape[1::-1])):
        return False
    if row.get("crc32") in (None, zlib.crc32(data)):
        return True
    try:
        then = np.frombuffer(bytes.fromhex(row["glimpse"]), np.uint8).astype(int)
        now = np.frombuffer(glimpse(pixels, face), np.uint8)
        return bool(np.abs(then - now).mean() <= _SAME_PHOTO)
    except (KeyError, TypeError, ValueError):
        return False
