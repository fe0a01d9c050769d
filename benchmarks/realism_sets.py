"""Faces in real masks, each paired with a bare face of the same set and size."""

import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import PIL.Image
from finder_sets import real_masks

from maskgen import find_face, read_image
from maskgen.images import Image, write_image

HALVES = ("tune", "report")
SMALLEST = {"rof": 48, "kaggle": 36}  # pixels across a face
MOST = {"rof": 130, "kaggle": 70}  # pairs in a half

Case = tuple[Path, list[int]]


def half_of(name: str) -> str:
    return HALVES[zlib.crc32(name.encode()) % 2]


def _rof(sets: Path, half: str) -> Iterator[tuple[bool, Case]]:
    """The halves hold different people, and each person is seen with and without a mask."""
    for folder in sorted((sets / "ROF/masked").iterdir()):
        if half_of(person := folder.name.removesuffix("_wearing_mask")) == half:
            for path in sorted([*folder.glob("*.jpg"), *sets.glob(f"ROF/neutral/{person}/*.jpg")]):
                with PIL.Image.open(path) as picture:
                    yield path.parent == folder, (path, [0, 0, *picture.size])


def _kaggle(sets: Path, half: str) -> Iterator[tuple[bool, Case]]:
    for path, boxes, classes in real_masks(sets):
        for box, kind in zip(boxes.astype(int).tolist(), classes, strict=True):
            if half_of(path.name) == half and kind in ("with_mask", "without_mask"):
                yield kind == "with_mask", (path, box)


def _cut(case: Case, masked: bool) -> tuple[Image, list[int]] | None:
    """Return the face with a margin, and its box there, unless the finder disputes its label."""
    path, (left, top, right, bottom) = case
    margin = (right - left) // 3
    x, y = max(left - margin, 0), max(top - margin, 0)
    picture = read_image(path)[y : bottom + margin, x : right + margin].copy()
    face = find_face(picture)
    if face is None or face.wears_mask != masked:
        return None
    return picture, [left - x, top - y, right - x, bottom - y]


def prepare(sets: Path, half: str, folder: Path) -> dict[str, dict]:
    """Write real/NAME.png and bare/NAME.png once. Return the box and source of each."""
    if (index := folder / "faces.json").exists():
        return json.loads(index.read_text())
    rng, pairs = np.random.default_rng(0), {}
    for name, reader in ("rof", _rof), ("kaggle", _kaggle):
        cases = [c for c in reader(sets, half) if c[1][1][2] - c[1][1][0] >= SMALLEST[name]]
        real, bare = ([case for masked, case in cases if masked == kind] for kind in (True, False))
        widths, count = np.log([box[2] - box[0] for _, box in bare]), 0
        for case in (real[i] for i in rng.permutation(len(real))):
            gaps = np.abs(widths - np.log(case[1][2] - case[1][0]))
            if count == MOST[name] or gaps.min() > 0.15 or not (worn := _cut(case, True)):
                continue
            widths[nearest := gaps.argmin()] = np.inf
            if plain := _cut(bare[nearest], False):
                key, count = f"{name}{count:03}", count + 1
                pairs[key] = {"real": [str(case[0]), worn[1]]}
                pairs[key]["bare"] = [str(bare[nearest][0]), plain[1]]
                write_image(folder / "real" / f"{key}.png", worn[0])
                write_image(folder / "bare" / f"{key}.png", plain[0])
    index.write_text(json.dumps(pairs))
    return pairs


def as_published(picture: Image, source: str, box: list[int]) -> Image:
    """Compress a picture as its source was, and cut out the set's own box."""
    with PIL.Image.open(source) as original:
        if original.format == "JPEG":
            PIL.Image.fromarray(picture).save(
                file := io.BytesIO(), "JPEG", qtables=original.quantization
            )
            picture = np.array(PIL.Image.open(file))
    return picture[box[1] : box[3], box[0] : box[2]]
