"""`--by`: sort the pairs by a column of their list, a field of the manifest, or their people."""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.audit.catalogue import Catalogue, Fields
from maskgen.benchmark.datasets.open import Benchmark
from maskgen.benchmark.pairs.read import read_cells
from maskgen.errors import MaskgenError, SettingsError, some
from maskgen.settings import MaskSettings
from maskgen.templates.load import describe, find_templates

Groups = dict[str, NDArray[np.intp]]
"""The pairs of each value."""

NONE, MIXED = "(none)", "(mixed)"
_MOST_NUMBERS = 12  # a field with more distinct numbers is cut at its quartiles
_PERSON = re.compile(r"(?i)(?=.)(person|people|identity|subject)?[ _]?(name|id)?")


def group_pairs(
    by: Iterable[str | Path], benchmark: Benchmark, images: Catalogue
) -> dict[str, Groups]:
    """Return the groups of each field. A file of people gives one field for each of its columns."""
    columns: dict[str, Sequence[object]] = {"fold": [str(p.fold + 1) for p in benchmark.pairs]}
    if any(pair.scenario for pair in benchmark.pairs):
        columns["scenario"] = [pair.scenario for pair in benchmark.pairs]
    columns |= benchmark.columns
    built_in = cache(lambda: find_templates(MaskSettings.templates))
    shape_of = cache(lambda name: describe(built_in()[name])[0])
    recorded = {key for entry in images.fields for key in entry}
    recorded |= {"shape"} if "template" in recorded else set()

    def value(entry: Fields, key: str) -> object:
        template = str(entry.get("template") or "")
        if entry.get(key) is None and template:  # the template tells what the manifest leaves out
            if key == "shape":
                return shape_of(template) if template in built_in() else "custom"
            if key == "color":
                return template.partition("-")[2] if template in built_in() else f"as {template}"
        return entry.get(key)

    found = {}
    for field in map(str, by):
        if key := _spelled(field, columns):
            found[field] = _groups(np.array(_labels(columns[key]))[:, None])
        elif key := _spelled(field, recorded):
            labels = _labels([value(entry, key) for entry in images.fields])
            found[field] = _groups(np.array(labels)[images.sides])
        elif Path(field).is_file():
            for heading, labels in _people_table(Path(field), images).items():
                first, second = np.array(_labels(labels))[images.sides.T]
                found[heading] = _groups(np.where(first == second, first, MIXED)[:, None])
        else:
            raise SettingsError(
                f"--by {field} is no file, and {benchmark.path} has no such field: give a table "
                f"of people and groups, or one of {', '.join(sorted({*columns, *recorded}))}"
            )
    return found


def _spelled(field: str, keys: Iterable[str]) -> str | None:
    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower()).replace("colour", "color")

    alike = [key for key in keys if plain(key) == plain(field)]
    return field if field in alike else next(iter(alike), None)


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _labels(values: Sequence[object]) -> list[str]:
    """Return each value as text, or as its quartile if the values are many numbers."""
    texts = ["" if value is None else str(value) for value in values]
    numbers = np.array([_number(value) for value, text in zip(values, texts, strict=True) if text])
    if len(set(texts) - {""}) <= _MOST_NUMBERS or not np.isfinite(numbers).all():
        return texts
    inner = np.unique(np.quantile(numbers, (0.25, 0.5, 0.75), method="lower"))
    quarter = np.searchsorted(inner, numbers)
    spans = {
        n: f"{numbers[quarter == n].min():g} to {numbers[quarter == n].max():g}"
        for n in set(quarter)
    }
    labels = map(spans.__getitem__, quarter)
    return [text and next(labels) for text in texts]


def _groups(labels: NDArray[np.str_]) -> Groups:
    """Put each pair in the group of every label in its row. Numbers sort as numbers."""
    members = defaultdict(list)
    for index, row in enumerate(labels.tolist()):
        for label in set(row) - {""} or {NONE}:
            members[label].append(index)

    def place(label: str) -> tuple[bool, float, str]:
        number = _number(label.partition(" to ")[0])
        return label in (NONE, MIXED), number if math.isfinite(number) else math.inf, label

    return {label: np.array(members[label]) for label in sorted(members, key=place)}


def _people_table(path: Path, images: Catalogue) -> dict[str, list[str]]:
    """Return each image's group, for every column beside the one that names the people."""
    people = images.need_names(f"--by {path}")
    keys = {person: (_key(person), _key(person.rpartition("/")[2])) for person in people}
    columns, table = _read_people(path, {key for both in keys.values() for key in both})
    own = {
        person: table.get(full) or table.get(last) or [] for person, (full, last) in keys.items()
    }
    wanted = columns.values()
    if lacking := [
        p for p, row in own.items() if not (row and wanted and all(row[n] for n in wanted))
    ]:
        raise MaskgenError(
            f"{path} gives no group for {len(lacking):,} of the {len(own):,} people: "
            f"{some(lacking)}. It needs a row for each, with the name and every group"
        )
    spelling: dict[tuple[int, str], str] = {}  # `Male` and `male` are one group
    return {
        heading: [spelling.setdefault((n, own[p][n].casefold()), own[p][n]) for p in people]
        for heading, n in columns.items()
    }


def _key(name: str) -> str:
    """A spreadsheet drops the zeros of `007`, and people write `Ann Lee` for `Ann_Lee`."""
    plain = unicodedata.normalize("NFC", name).replace("_", " ").casefold()
    return re.sub(r"^0+(?=\d+$)", "", plain)


def _read_people(path: Path, known: set[str]) -> tuple[dict[str, int], dict[str, list[str]]]:
    """Return the columns of groups, by heading, and the row of each known person."""
    try:
        rows = [row for row in read_cells(path) if len(row) > 1]
    except csv.Error as error:
        raise MaskgenError(f"cannot read {path} as a table: {error}") from error
    width = max(map(len, rows), default=1)
    rows = [row + [""] * (width - len(row)) for row in rows]
    at = max(range(width), key=lambda n: len({_key(row[n]) for row in rows} & known))
    table: dict[str, list[str]] = {}
    for row in rows:
        if (key := _key(row[at])) in known and table.setdefault(key, row) != row:
            raise MaskgenError(f"{path} has two different rows for {row[at]}: keep one")
    above = list(takewhile(lambda row: _key(row[at]) not in known, rows))
    headers = [row for row in above if _PERSON.fullmatch(row[at]) or len(above) == 1]
    header = headers[-1] if headers else [f"column {n + 1}" for n in range(width)]
    filled = (n for n in range(width) if n != at and any(row[n] for row in table.values()))
    return {header[n]: n for n in filled if header[n]}, table
