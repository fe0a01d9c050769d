"""ROF's lists: `person a.jpg b.jpg` is one person, and `person a.jpg other b.jpg` is two."""

from collections.abc import Mapping
from pathlib import Path

from maskgen.benchmark.pairs.pair import Pair
from maskgen.errors import MaskgenError
from maskgen.images import is_image_name

ONE, TWO = [False, True, True], [False, True, False, True]
"""Which of a row's cells are images."""


def read_rof(path: Path, rows: Mapping[int, list[str]]) -> list[Pair]:
    """Join each person's folder to the file names that follow it."""
    pairs = []
    for number, cells in rows.items():
        if list(map(is_image_name, cells)) not in (ONE, TWO) or not all(cells):
            raise MaskgenError(
                f"{path}, line {number}: cannot read {' '.join(cells)[:120]!r}: expected "
                "'person a.jpg b.jpg' or 'person a.jpg other b.jpg'"
            )
        person, other = cells[0], cells[2 if len(cells) == 4 else 0]
        pairs.append(Pair(f"{person}/{cells[1]}", f"{other}/{cells[-1]}", person == other))
    return pairs
