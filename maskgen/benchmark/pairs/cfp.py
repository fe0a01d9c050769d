"""CFP's protocols: a folder for each fold, whose rows index two lists of images."""

import re
from collections.abc import Iterator
from pathlib import Path

from maskgen.benchmark.pairs.pair import Pair
from maskgen.benchmark.pairs.rows import integer
from maskgen.errors import MaskgenError
from maskgen.files import read_text

_KINDS = {"same.txt": True, "diff.txt": False}


def read_cfp(split: Path) -> list[Pair]:
    """Read `Protocol/Split/FF` or `FP`. The two letters name the list that each side indexes."""
    full = split.resolve()
    folds = sorted(
        (int(fold.name), fold) for fold in split.iterdir() if integer(fold.name) is not None
    )
    if not folds or not re.fullmatch("[FP]{2}", full.name):
        raise MaskgenError(
            f"{split} is a folder: give a pair list, or CFP's Protocol/Split/FF or FP"
        )
    lists = [full.parent.parent / f"Pair_list_{view}.txt" for view in full.name]
    images = [{index: name for _, index, name in _rows(path)} for path in lists]
    pairs = []
    for number, fold in folds:
        for file, same in _KINDS.items():
            for where, i, j in _rows(fold / file):
                names = [images[0].get(i), images[1].get(integer(j) or 0)]
                if not (names[0] and names[1]):
                    raise MaskgenError(f"{where}: {lists[bool(names[0])]} has no such number")
                first, second = (str(name).removeprefix("../") for name in names)
                pairs.append(Pair(first, second, same, number))
    return pairs


def _rows(path: Path) -> Iterator[tuple[str, int, str]]:
    """Yield each line's place, the number that starts it, and the rest."""
    if not (text := read_text(path)).strip():
        raise MaskgenError(f"{path} is empty: unpack the protocol again")
    for number, line in enumerate(text.split("\n"), 1):
        first, *rest = re.split(r"[\s,;]+", line.replace('"', "").strip(" \t,;"), maxsplit=1)
        if rest and (index := integer(first)) is not None:
            yield f"{path}, line {number}", index, rest[0]
        elif first:
            raise MaskgenError(f"{path}, line {number}: expected 'I,J' or 'I PATH', as CFP has")
