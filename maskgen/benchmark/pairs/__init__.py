"""Read pair lists in the layouts of LFW, CALFW, CPLFW and MLFW, and give each pair its fold."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.settings import FOLDS, MAX_FOLDS
from maskgen.errors import MaskgenError
from maskgen.files import read_text
from maskgen.images import is_image_name

_SAME = ("true", "yes", "same", "genuine", 1)
_DIFFERENT = ("false", "no", "different", "impostor", "imposter", 0, -1)
_LABELS = dict.fromkeys(_SAME, True) | dict.fromkeys(_DIFFERENT, False)
_LABEL_COLUMN = re.compile(r"same|label|match|target|genuine")
_NUMBER = re.compile(r"[0-9]{1,9}(\.0+)?")
_LAYOUTS = (
    "expected 'a.jpg b.jpg 1' (MLFW), 'name 1 2' or 'name 1 other 2' (LFW), "
    "or 'a.jpg 1' on two lines (CALFW, CPLFW)"
)


class Pair(NamedTuple):
    """Two images, and whether they show one person. Folds are numbered from 0."""

    first: str
    second: str
    same: bool
    fold: int = -1
    scenario: str = ""


class _LfwPair(Pair):
    """A row that names people and numbers, and no files."""


class _Half(NamedTuple):
    """One line of a CALFW or CPLFW list."""

    name: str
    tag: int


def read_pairs(path: Path) -> list[Pair]:
    """Read a pair list of any known layout, in the file's order, with folds.

    No line after the header is ever passed over: one that is not a pair is an error.
    """
    header: list[str] = []
    promised: list[int] = []
    rows: dict[int, Pair | _Half] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.strip()
        if not line.strip(',;"\t ') or (line.startswith("#") and not _names_image(line)):
            continue
        cells = next(_splits(line))
        if not rows and len(cells) <= 2 and all(map(_NUMBER.fullmatch, cells)):
            promised = list(map(_integer, cells))
        elif row := next(filter(None, (_parse(split, header) for split in _splits(line))), None):
            rows[number] = row
        elif not rows and not _names_image(line) and not any(map(_NUMBER.fullmatch, cells[1:])):
            header = [cell.lower() for cell in next(_splits(line, padded=True))]
        else:
            raise MaskgenError(f"{path}, line {number}: cannot read {line[:120]!r}: {_LAYOUTS}")
    if not rows:
        raise MaskgenError(f"{path} holds no pairs: {_LAYOUTS}")
    kind = type(next(iter(rows.values())))
    if odd := next((number for number, row in rows.items() if type(row) is not kind), None):
        raise MaskgenError(f"{path}, line {odd}: its layout differs from the lines above it")

    pairs = [row for row in rows.values() if isinstance(row, Pair)] or _join_halves(path, rows)
    count = _check_header(path, promised, len(pairs))
    if all(pair.fold < 0 for pair in pairs):
        folds = assign_folds(np.array([pair.same for pair in pairs]), count).tolist()
    else:
        folds = _number_folds(path, pairs)
    return [Pair(*p[:3], fold, p.scenario) for p, fold in zip(pairs, folds, strict=True)]


def assign_folds(same: NDArray[np.bool_], count: int = FOLDS) -> NDArray[np.intp]:
    """Give each pair a fold: blocks of the list if those are balanced, else runs of each class.

    >>> assign_folds(np.array([True, True, False, False]), 2).tolist()
    [0, 1, 0, 1]
    """
    folds = _runs(len(same), count)
    if len(same) >= count:
        shares = np.bincount(folds, same) / np.bincount(folds)
        if 0 < shares.min() <= shares.max() < 1 and np.abs(shares - same.mean()).max() <= 0.1:
            return folds
    for members in (same, ~same):
        folds[members] = _runs(int(members.sum()), count)
    return folds


def in_fold_order(pairs: Sequence[Pair]) -> list[Pair]:
    """Sort as LFW does: fold by fold, with each fold's positives first."""
    return sorted(pairs, key=lambda pair: (pair.fold, not pair.same))


def format_pairs(pairs: Sequence[Pair], columns: Sequence[str] = ()) -> bytes:
    """Return MLFW's three columns, or a header and also the "fold" and "scenario" asked for."""
    lines = ["\t".join(("first", "second", "same", *columns))] if columns else []
    for pair in pairs:
        extra = {"fold": str(pair.fold + 1), "scenario": pair.scenario}
        cells = [_quote(pair.first), _quote(pair.second), str(int(pair.same))]
        lines.append("\t".join(cells + [extra[column] for column in columns]))
    return "".join(line + "\n" for line in lines).encode()


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if '"' in name or "\t" in name else name


def _runs(length: int, count: int) -> NDArray[np.intp]:
    """Number `count` consecutive runs, the longer ones first, as scikit-learn's KFold does."""
    return np.repeat(np.arange(count), length // count + (np.arange(count) < length % count))


def _integer(cell: str) -> int:
    return int(float(cell))


def _label(cell: str) -> bool | None:
    try:
        return _LABELS.get(float(cell))
    except ValueError:
        return _LABELS.get(cell.lower())


def _names_image(line: str) -> bool:
    return any(is_image_name(word) for word in re.split(r'[\s,;"]+', line))


def _splits(line: str, padded: bool = False) -> Iterator[list[str]]:
    """Yield each way to cut a line into cells, the likeliest first."""
    for delimiter in "\t;, ":
        if delimiter not in line:
            continue
        cells = line.split(delimiter)
        if '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        cells = [cell.strip() for cell in cells]
        yield [cell for cell in cells if cell or (padded and delimiter == "\t")]
    # Spaces both between and inside names: an image's name ends with its suffix.
    words, cells, start = line.split(), [], 0
    for end, word in enumerate(words, 1):
        if is_image_name(word):
            cells.append(" ".join(words[start:end]))
            start = end
    yield cells + words[start:]


def _parse(cells: list[str], header: list[str]) -> Pair | _Half | None:
    images = [index for index, cell in enumerate(cells) if is_image_name(cell)]
    if len(images) == 2:
        return _parse_columns(cells, images, header)
    if images == [0] and len(cells) == 2:
        if _NUMBER.fullmatch(cells[1]):
            return _Half(cells[0], _integer(cells[1]))
        label = _label(cells[1])
        return None if label is None else _Half(cells[0], int(label))
    if images or len(cells) not in (3, 4):
        return None
    lfw = cells if len(cells) == 4 else [cells[0], cells[1], cells[0], cells[2]]
    if not (_NUMBER.fullmatch(lfw[1]) and _NUMBER.fullmatch(lfw[3])):
        return None
    first, second = (f"{lfw[i]}/{lfw[i]}_{_integer(lfw[i + 1]):04d}.jpg" for i in (0, 2))
    return _LfwPair(first, second, lfw[0] == lfw[2])


def _parse_columns(cells: list[str], images: list[int], header: list[str]) -> Pair | None:
    """Read two names and a label. With more columns than that, the header must say which."""
    first, second = (cells[index] for index in images)
    if len(cells) == 3:
        label = _label(cells[3 - sum(images)])
        return None if label is None else Pair(first, second, label)
    if len(header) not in (len(cells), len(cells) - 1):  # a row index has no heading
        return None
    named = dict(zip(reversed(header), reversed(cells), strict=False))
    labels = [_label(cell) for column, cell in named.items() if _LABEL_COLUMN.search(column)]
    fold = named.get("fold")
    if len(labels) != 1 or labels[0] is None:
        return None
    if fold is not None and not _NUMBER.fullmatch(fold):
        return None
    number = -1 if fold is None else _integer(fold)
    return Pair(first, second, labels[0], number, named.get("scenario", ""))


def _join_halves(path: Path, rows: dict[int, Pair | _Half]) -> list[Pair]:
    """Pair up lines. CALFW tags a positive with its fold, from 1, and CPLFW with 1."""
    halves = [(number, row) for number, row in rows.items() if isinstance(row, _Half)]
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
        runs = iter(_runs(sum(not pair.same for pair in pairs), len(tags)))
        pairs = [pair if pair.same else pair._replace(fold=tags[next(runs)]) for pair in pairs]
    return pairs


def _check_header(path: Path, promised: list[int], found: int) -> int:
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


def _number_folds(path: Path, pairs: list[Pair]) -> list[int]:
    """Renumber a list's own folds from 0."""
    numbers = {fold: index for index, fold in enumerate(sorted({pair.fold for pair in pairs}))}
    if -1 in numbers:
        raise MaskgenError(f"{path}: some pairs have a fold and others have none")
    return [numbers[pair.fold] for pair in pairs]
