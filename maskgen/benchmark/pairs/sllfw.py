"""SLLFW's list: one path on a line, two lines for a pair, and no labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from maskgen.benchmark.pairs.pair import Pair
from maskgen.benchmark.pairs.rows import in_twos
from maskgen.errors import MaskgenError


def read_sllfw(path: Path, rows: Iterable[tuple[int, list[str]]]) -> Iterator[Pair]:
    """Pair up the lines. A pair is one person if its two folders are equal."""

    def photo(number: int, cells: list[str]) -> tuple[str, str]:
        folder = cells[0].replace("\\", "/").rpartition("/")[0]
        if len(cells) != 1 or not folder:
            raise MaskgenError(
                f"{path}, line {number}: cannot read {' '.join(cells)[:120]!r}: a list with no "
                "labels has one PERSON/IMAGE on each line"
            )
        return cells[0], folder

    twos = in_twos(path, ((number, photo(number, cells)) for number, cells in rows))
    return (Pair(a, b, x == y) for _, (a, x), (b, y) in twos)
