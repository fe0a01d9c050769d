"""Cut a pair list into cells, tell its layout, and give each pair its fold."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskgen.benchmark.pairs import rof
from maskgen.benchmark.pairs.cfp import read_cfp
from maskgen.benchmark.pairs.pair import PackedPairs, Pair, assign_folds
from maskgen.benchmark.pairs.rows import Half, integer, join_halves, parse_row
from maskgen.benchmark.pairs.sllfw import read_sllfw
from maskgen.benchmark.pairs.table import Columns, columns, read_table
from maskgen.benchmark.settings import FOLDS, MAX_FOLDS
from maskgen.errors import MaskgenError
from maskgen.files import is_image_name, plain_cell, read_lines

Lines = Iterator[tuple[int, str]]
"""Each after its number."""

_LINES_AHEAD = 10_000  # by which the layout is told
_DELIMITERS = "\t;, "
# A line of words with only spaces between them is prose, unless one of them could head images.
_HEADER = re.compile(r"(?i)[\t,;]|img|image|path|file|name|photo|first|left|probe|\bb\b|[a-z]_?2\b")
_NO_LABEL = re.compile(r"(?i)fold|split|scenario|(is|has|same)?[_ ]?mask(ed)?")
_LAYOUTS = (
    "expected 'a.jpg b.jpg 1' (MLFW), 'name 1 2' or 'name 1 other 2' (LFW), "
    "'a.jpg 1' on two lines (CALFW, CPLFW), 'name/a.jpg' on two lines (SLLFW), "
    "'name a.jpg other b.jpg' (ROF), or more columns under a header"
)


class Listed(NamedTuple):
    """Pairs, and the cells of a table's other columns, by heading."""

    pairs: PackedPairs
    columns: Columns
    folds: int = FOLDS
    """How many folds to cut the pairs into, if they have none."""


def read_pairs(path: Path, built: Sequence[Pair] = ()) -> list[Pair]:
    """Read a pair list of any known layout, in the file's order, with folds."""
    return list(read_lists([path], built).pairs)


def read_lists(paths: Sequence[Path], built: Sequence[Pair] = (), wide: bool = True) -> Listed:
    """Read lists as one, in the order given. Unless `wide`, a table's other columns are dropped.

    No line after the header is ever passed over: one that is not a pair is an error. A list with
    no scenarios of its own takes those of `built`, and one with no folds takes its folds, if it
    has the same pairs.
    """
    parts = [_read_file(path, wide) for path in paths]
    pairs = parts[0].pairs if len(parts) == 1 else PackedPairs(p for own in parts for p in own[0])
    if (pairs.folds >= 0).all():
        pairs.folds[:] = np.unique(pairs.folds, return_inverse=True)[1]
    elif (pairs.folds >= 0).any():
        raise MaskgenError(f"only some of {', '.join(map(str, paths))} have folds: give one kind")
    elif built and [pair[:3] for pair in pairs] == [pair[:3] for pair in built]:
        pairs.folds[:] = [pair.fold for pair in built]
    else:
        pairs.folds[:] = assign_folds(pairs.same, parts[0].folds)
    if built and not any(pair.scenario for pair in pairs):
        known = {pair[:3]: pair.scenario for pair in built}
        pairs = PackedPairs(Pair(*pair[:4], known.get(pair[:3], "")) for pair in pairs)
    others = {
        heading: [cell for p in parts for cell in p.columns.get(heading, [""] * len(p.pairs))]
        for part in parts
        for heading in part.columns
    }
    return Listed(pairs, others)


def read_cells(path: Path) -> list[list[str]]:
    """Cut any table into cells, at the delimiter that most of its lines have."""
    lines = [line for line in read_lines(path) if not line.lstrip().startswith("#")]
    uses = {mark: sum(mark in line for line in lines) for mark in _DELIMITERS[:-1]}
    delimiter = max(uses, key=uses.__getitem__)
    if 2 * uses[delimiter] < sum(map(_has_cells, lines)):
        delimiter = " "
    return [cells for line in lines if (cells := _split(line, delimiter))]


def _read_file(path: Path, wide: bool) -> Listed:
    if path.is_dir():
        return Listed(PackedPairs(read_cfp(path)), {})
    if path.suffix.lower() == ".mat":
        raise MaskgenError(
            f"{path}: MATLAB files are not read. For AgeDB-30, score insightface's agedb_30.bin, "
            "or make a list of your own with make-pairs"
        )
    try:
        return _read(path, {} if wide else None)
    except csv.Error as error:
        raise MaskgenError(f"cannot read {path} as a table: {error}") from error


def _read(path: Path, others: Columns | None) -> Listed:
    lines: Lines = enumerate((line.removesuffix("\n") for line in read_lines(path)), 1)
    top = []
    for start, opening in lines:  # noqa: B007
        if _is_row(opening):
            break
        top.append(opening)
    else:
        raise MaskgenError(f"{path} holds no pairs: {_LAYOUTS}")
    lines = chain([(start, opening)], lines)
    # The header is the nearest line that fits the rows. One that names a label comes first.
    above = sorted(filter(_has_cells, reversed(top)), key=_is_comment)
    headers = [line.removeprefix("#") for line in above if _HEADER.search(line)]
    headers.sort(key=lambda line: not any(columns(re.split(r"[\s,;]", line))))
    delimiter, first = max(
        ((d, _split(opening, d)) for d in _DELIMITERS),
        key=lambda way: min(sum(map(is_image_name, way[1])), 2),
    )
    header = next((h for line in headers if len(h := _split(line, delimiter)) >= 3), [])
    # A row may have blank cells, and a title may have many.
    named = delimiter != " " and any(columns(header))
    wide = sum(map(bool, first)) > 3 or (named and sum(map(bool, header)) > 3)
    ahead = list(islice(lines, _LINES_AHEAD))
    lines = chain(ahead, lines)
    labelled = header and columns(header)[0]
    if not labelled and _is_sllfw(opening):
        bare = ((n, _tidy([line.strip(_DELIMITERS + '"')])) for n, line in _rows(lines))
        pairs = PackedPairs(read_sllfw(path, bare))
    elif not labelled and _is_rof([line for _, line in _rows(ahead)], delimiter):
        cells = ((n, _split(line.strip(_DELIMITERS), delimiter)) for n, line in _rows(lines))
        pairs = PackedPairs(rof.read_rof(path, cells))
    elif header and wide and sum(map(is_image_name, first)) >= 2:
        records = _records((line for _, line in lines), start, delimiter, len(header))
        return Listed(PackedPairs(read_table(path, header, records, others)), others or {})
    else:
        rows = _plain_rows(path, _rows(lines), opening, headers)
        rows = chain([(first_row := next(rows))], rows)
        halves = isinstance(first_row[1], Half)
        pairs = join_halves(path, rows) if halves else PackedPairs(row for _, row in rows)
    counts = (list(map(integer, re.findall(r'[^\s,;"]+', line))) for line in above)
    promised = next((numbers for numbers in counts if all(numbers) and len(numbers) <= 2), [])
    return Listed(pairs, {}, _check_count(path, list(filter(None, promised)), len(pairs)))


def _rows(lines: Iterable[tuple[int, str]]) -> Lines:
    return ((n, line) for n, line in lines if _has_cells(line) and not _is_comment(line))


def _is_sllfw(line: str) -> bool:
    alone = line.strip(_DELIMITERS + '"')
    return is_image_name(alone) and _images_in(alone) == 1


def _is_rof(rows: list[str], delimiter: str) -> bool:
    """`1 a.jpg b.jpg` has a label, unless other rows show that it is a person's number."""

    def form(line: str) -> list[bool]:
        return list(map(is_image_name, _split(line.strip(_DELIMITERS), delimiter)))

    return form(rows[0]) in (rof.ONE, rof.TWO) and (
        any(form(line) == rof.TWO and not parse_row(_by_suffix(line), []) for line in rows)
        or not any(parse_row(way, []) for line in rows for way in _splits(line))
    )


def _plain_rows(
    path: Path, rows: Lines, opening: str, headers: list[str]
) -> Iterator[tuple[int, Any]]:
    """Yield `Pair`s, or else `Half`s, each after the number of its line."""
    first = next((cells for cells in _splits(opening) if parse_row(cells, [])), [])
    header = next((h for line in headers for h in _splits(line) if len(h) == len(first)), [])
    for heading, cell in zip(header, first, strict=False):
        if _NO_LABEL.fullmatch(heading) and not is_image_name(cell):
            raise MaskgenError(f"{path}: {heading} is no label: add a column named same")
    layout = None
    for number, line in rows:
        row = next(filter(None, (parse_row(cells, header) for cells in _splits(line))), None)
        if row is None:
            raise MaskgenError(f"{path}, line {number}: cannot read {line[:120]!r}: {_LAYOUTS}")
        if type(row) is not (layout := layout or type(row)):
            raise MaskgenError(f"{path}, line {number}: its layout differs from those above")
        yield number, row


def _records(
    lines: Iterable[str], start: int, delimiter: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's cells, after the line on which it ends. A quoted cell may span lines."""
    kept = ("" if _is_comment(line) else _spaced(line, delimiter) + "\n" for line in lines)
    reader = csv.reader(kept, delimiter=delimiter, skipinitialspace=True, strict=True)
    lengths = set()
    for cells in filter(None, map(_tidy, reader)):
        lengths.add(len(cells))
        if delimiter == " " and min(lengths) < max(width, *lengths):
            raise csv.Error("a row is short, and spaces cannot show which cell is blank")
        yield start + reader.line_num - 1, cells


def _split(line: str, delimiter: str) -> list[str]:
    line = _spaced(line, delimiter)
    return _tidy(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))


def _spaced(line: str, delimiter: str) -> str:
    return line.replace("\t", " ").strip() if delimiter == " " else line


def _tidy(row: Iterable[str]) -> list[str]:
    """Strip each cell, and drop the blank ones at the end."""
    cells = [plain_cell(cell.strip()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _splits(line: str) -> Iterator[list[str]]:
    """Yield each way to cut a row that needs no header, the likeliest first."""
    line = line.strip().lstrip(",;")
    for delimiter in filter(line.__contains__, _DELIMITERS):
        yield [cell for cell in _split(line, delimiter) if cell or delimiter != "\t"]
    yield _by_suffix(line)


def _by_suffix(line: str) -> list[str]:
    """Cut a row with spaces both between and inside names: an image's ends with its suffix."""
    words, cells, start = line.split(), [], 0
    for end, word in enumerate(words, 1):
        if is_image_name(word):
            cells.append(" ".join(words[start:end]))
            start = end
    return cells + words[start:]


def _has_cells(line: str) -> bool:
    return bool(re.search(r'[^\s,;"]', line))


def _images_in(line: str) -> int:
    return sum(map(is_image_name, re.split(r'[\s,;"]+', line)))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not _images_in(line)


def _is_row(line: str) -> bool:
    """Tell a row, even a faulty one, from a title, a header and LFW's counts."""
    if not _has_cells(line) or _is_comment(line):
        return False
    numbers = [integer(cell) is not None for cell in next(_splits(line))]
    counts = len(numbers) <= 2 and all(numbers)
    return bool(_images_in(line)) or (any(numbers[1:]) and not counts)


def _check_count(path: Path, promised: list[int], found: int) -> int:
    """Hold the list to the size that an LFW header promises, and return the number of folds."""
    if not promised:
        return FOLDS
    folds, each = promised if len(promised) == 2 else (1, promised[0])
    if found != 2 * folds * each and promised != [found]:
        raise MaskgenError(
            f"{path}: its header promises {2 * folds * each} pairs, but it holds {found}: "
            "use the whole list, or delete the header"
        )
    return folds if 1 < folds <= MAX_FOLDS else FOLDS
