"""ROF's lists: `person a.jpg b.jpg` is one person, and `person a.jpg other b.jpg` is two."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from maskgen.benchmark.pairs.pair import Pair
from maskgen.errors import MaskgenError
from maskgen.files import is_image_name

ONE, TWO = [False, True, True], [False, True, False, True]
"""Which of a row's cells are images."""

_OCCLUDED = {"masked": "masked/{}_wearing_mask", "glasses": "sunglasses/{}_wearing_sunglasses"}


def read_rof(path: Path, rows: Iterable[tuple[int, list[str]]]) -> Iterator[Pair]:
    """Join each person's folder to the file names that follow it."""
    for number, cells in rows:
        if list(map(is_image_name, cells)) not in (ONE, TWO) or not all(cells):
            raise MaskgenError(
                f"{path}, line {number}: cannot read {' '.join(cells)[:120]!r}: expected "
                "'person a.jpg b.jpg' or 'person a.jpg other b.jpg'"
            )
        person, other = cells[0], cells[2 if len(cells) == 4 else 0]
        names = _image(path.parent, person, cells[1]), _image(path.parent, other, cells[-1])
        yield Pair(*names, person == other)


def _image(root: Path, person: str, file: str) -> str:
    """The combined lists say `masked_1.jpg` for what the download keeps in a folder of its own."""
    kind, _, rest = file.partition("_")
    if kind in _OCCLUDED and (root / (folder := _OCCLUDED[kind].format(person))).is_dir():
        return f"{folder}/{rest}"
    return f"{person}/{file}"
