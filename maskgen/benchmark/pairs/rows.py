"""The layouts whose rows explain themselves: LFW's, CALFW's and CPLFW's, and MLFW's."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from maskgen.benchmark.pairs.pair import Pair, runs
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


def join_halves(path: Path, rows: Mapping[int, Pair | Half]) -> list[Pair]:
    """Pair up lines. CALFW tags a positive with its fold, from 1, and CPLFW with 1."""
    halves = [(number, row) for number, row in rows.items() if isinstance(row, Half)]
    by_fold = any(half.tag > 1 for _, half in halves)
    pairs = []
    for (_, first), (number, second) in zip(halves[::2], halves[1::2], strict=False):
        if first.tag != second.tag:
            raise MaskgenError(
                f"{path}, line {number}: the two lines of a pair are tagged {first.tag} and "
                f"{second.tag}: a line is missing, or a tag is wrong"
            )
        pairs.append(Pair(first.name, second.name, first.tag > 0, first.tag if by_fold else -1))
    if len(halves) % 2:
        raise MaskgenError(f"{path}, line {halves[-1][0]}: this image has no partner")
    if by_fold:
        tags = sorted({pair.fold for pair in pairs if pair.same})
        folds = iter(runs(sum(not pair.same for pair in pairs), len(tags)))
        pairs = [pair if pair.same else pair._replace(fold=tags[next(folds)]) for pair in pairs]
    return pairs
