"""SLLFW's list: one path on a line, two lines for a pair, and no labels."""

from collections.abc import Mapping
from pathlib import Path

from maskgen.benchmark.pairs.pair import Pair
from maskgen.errors import MaskgenError


def read_sllfw(path: Path, rows: Mapping[int, list[str]]) -> list[Pair]:
    """Pair up the lines. A pair is one person if its two folders are equal."""
    photos = []
    for number, cells in rows.items():
        folder = cells[0].replace("\\", "/").rpartition("/")[0]
        if len(cells) != 1 or not folder:
            raise MaskgenError(
                f"{path}, line {number}: cannot read {' '.join(cells)[:120]!r}: a list with no "
                "labels has one PERSON/IMAGE on each line"
            )
        photos.append((cells[0], folder))
    if len(photos) % 2:
        raise MaskgenError(f"{path}, line {max(rows)}: this image has no partner")
    return [Pair(a, b, x == y) for (a, x), (b, y) in zip(photos[::2], photos[1::2], strict=True)]
