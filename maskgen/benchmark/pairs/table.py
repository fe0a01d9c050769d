"""A table with more columns than two images and a label. It is read by its header."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from maskgen.benchmark.pairs.pair import Pair
from maskgen.benchmark.pairs.rows import integer, label
from maskgen.errors import MaskgenError
from maskgen.files import is_image_name

Columns = dict[str, list[str]]

# Whole headings, in lower-case letters and digits: `same_mask` and `match_score` are no labels.
_HEADINGS = {
    "label": r"(is|gt|true|actual|pair)*(mis|no[tn]?|un)?"
    r"(same|match(ed)?|mated|genuine|diff(erent)?|impost[eo]r|label|target|(ground)?truth|gt)"
    r"(person|people|identity|id|subject|pair|label|flag)?",
    "fold": r".*fold(?!er).*",
    "scenario": r"scenario.*|.*scenario",
}


def columns(header: list[str]) -> list[list[int]]:
    """Return the columns that are headed as a label, as a fold and as a scenario."""
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in header]
    return [
        [i for i, name in enumerate(plain) if re.fullmatch(p, name)] for p in _HEADINGS.values()
    ]


def read_table(
    path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]], others: Columns | None
) -> Iterator[Pair]:
    """Yield the pairs, and put the other cells in `others`. The first row shows the images."""
    start, first = next(rows)
    images = [index for index, cell in enumerate(first) if is_image_name(cell)]
    if len(first) == len(header) + 1 and images[0]:  # R gives its row names no heading
        header = ["", *header]
    labels, folds, scenarios = ([i for i in kind if i not in images] for kind in columns(header))
    if len(images) != 2 or not labels or len(folds) > 1 or len(scenarios) > 1:
        raise MaskgenError(
            f"{path} has the columns {', '.join(filter(None, header))}: it needs two of images, "
            "one named same or different, and at most one each named fold and scenario"
        )

    headed = {heading: i for i, heading in enumerate(header) if heading and i not in images}
    for number, cells in chain([(start, first)], rows):
        where = f"{path}, line {number}"
        if len(cells) > len(header):
            raise MaskgenError(f"{where}: it has {len(cells)} cells for {len(header)} columns")
        cells = cells + [""] * (len(header) - len(cells))
        same = {index: label(cells[index], header[index]) for index in labels}
        fold = integer(re.sub(r"(?i)^fold[ _-]?", "", cells[folds[0]])) if folds else -1
        faults = [(index, "an image's name") for index in images if not is_image_name(cells[index])]
        faults += [(index, "1 or 0") for index in labels if same[index] is None]
        for index, expected in faults or [(i, "a whole number") for i in folds if fold is None]:
            found = repr(cells[index][:80]) if cells[index] else "blank"
            raise MaskgenError(f"{where}: column {header[index]!r} is {found}, not {expected}")
        if len(set(same.values())) > 1:
            named = " and ".join(repr(header[index]) for index in labels)
            raise MaskgenError(f"{where}: the columns {named} disagree: rename the wrong one")
        names, scenario = [cells[i] for i in images], cells[scenarios[0]] if scenarios else ""
        yield Pair(names[0], names[1], all(same.values()), fold or 0, scenario)
        if others is not None:
            for heading, index in headed.items():
                others.setdefault(heading, []).append(cells[index])
