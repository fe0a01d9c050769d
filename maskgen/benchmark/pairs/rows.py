"""The layouts whose rows explain themselves: LFW's, CALFW's and CPLFW's, and MLFW's."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskgen.benchmark.pairs.pair import PackedPairs, Pair, runs
from maskgen.errors import MaskgenError
from maskgen.files import is_image_name

_ANSWERS = {1: True, "true": True, "yes": True, 0: False, -1: False, "false": False, "no": False}
_KINDS = dict.fromkeys(("same", "genuine", "match"), True) | dict.fromkeys(
    ("different", "impostor", "imposter", "mismatch"), False
)
_ONE = "same|match|mated|genuine"
_TWO = rf"diff|impost|dissim|negative|(?:mis|no[tn]?|un)[\W_]*(?:{_ONE})"


class LfwPair(Pair):
    """A row that names people and numbers, and no files."""


class Half(NamedTuple):
    """One line of a CALFW or CPLFW list."""

    name: str
    tag: int


def integer(cell: str) -> int | None:
    """Read a whole number, also as a spreadsheet saves it."""
    return int(float(cell)) if re.fullmatch(r"[0-9]{1,9}(\.0+)?", cell) else None


def label(cell: str, heading: str) -> bool | None:
    """Tell whether a label means one person. Under a heading such as `mismatch`, 1 means two."""
    try:
        answer = _ANSWERS.get(float(cell))
    except ValueError:
        answer = _ANSWERS.get(cell.lower())
    if answer is None:
        return _KINDS.get(cell.lower())
    return answer != _means_two(heading.lower())


@lru_cache(maxsize=8)
def _means_two(heading: str) -> bool:
    if key := re.search(rf"\b([01])\W+(?:({_TWO})|{_ONE})", heading):  # label (0 = same)
        return (key[1] == "1") == bool(key[2])
    rest, count = re.subn(_TWO, "", heading)
    return bool(count) and not re.search(_ONE, rest)


def parse_row(cells: list[str], header: list[str]) -> Pair | Half | None:
    """Read a row by its form. `header` tells only which way its label points."""
    images = [index for index, cell in enumerate(cells) if is_image_name(cell)]
    headings = header if len(header) == len(cells) else [""] * len(cells)
    if len(images) == 2 and len(cells) == 3:
        same = label(cells[3 - sum(images)], headings[3 - sum(images)])
        return None if same is None else Pair(cells[images[0]], cells[images[1]], same)
    if images == [0] and len(cells) == 2:
        same = label(cells[1], headings[1])
        tag = integer(cells[1]) if same is None else int(same)
        return None if tag is None else Half(cells[0], tag)
    if images or len(cells) not in (3, 4) or not all(cells):
        return None
    first, i, second, j = cells if len(cells) == 4 else (cells[0], cells[1], cells[0], cells[2])
    if integer(i) is None or integer(j) is None:
        return None
    names = [f"{name}/{name}_{integer(n):04d}.jpg" for name, n in ((first, i), (second, j))]
    return LfwPair(names[0], names[1], first == second)


def join_halves(path: Path, rows: Iterable[tuple[int, Any]]) -> PackedPairs:
    """Pair up `Half`s. CALFW tags a positive with its fold, from 1, and CPLFW with 1."""

    def joined() -> Iterator[Pair]:
        for number, first, second in in_twos(path, rows):
            if first.tag != second.tag:
                raise MaskgenError(
                    f"{path}, line {number}: the two lines of a pair are tagged {first.tag} and "
                    f"{second.tag}: a line is missing, or a tag is wrong"
                )
            yield Pair(first.name, second.name, first.tag > 0, first.tag)

    pairs = PackedPairs(joined())
    if (tags := np.unique(pairs.folds[pairs.same])).max(initial=0) > 1:
        pairs.folds[~pairs.same] = tags[runs(int((~pairs.same).sum()), len(tags))]
    else:
        pairs.folds[:] = -1
    return pairs


def in_twos[Row](path: Path, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row, Row]]:
    """Take numbered lines two at a time, with the number of the second."""
    for (number, first), second in zip_longest(*[iter(rows)] * 2):
        if second is None:
            raise MaskgenError(f"{path}, line {number}: this image has no partner")
        yield second[0], first, second[1]
