"""Read other tools' faces: tables of boxes or points, and COCO files."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.faces.given import Annotation
from maskgen.files import plain_cell, read_text

Annotations = dict[str, list[Annotation]]
"""Each image's faces, by the name that the file gives it."""

# How many of a row's numbers are its box, with any score. The rest are points.
_BOX_NUMBERS = {4: 4, 5: 5, 10: 0, 14: 4, 15: 5, 136: 0, 140: 4, 141: 5, 204: 0, 208: 4, 209: 5}
_BOX_COLUMNS = [
    ("left", "top", "right", "bottom"), ("xmin", "ymin", "xmax", "ymax"),
    *((x, y, w, h) for x, y in [("left", "top"), ("xmin", "ymin"), ("x", "y"), ("x1", "y1")]
      for w, h in [("w", "h"), ("width", "height")]),
    ("x1", "y1", "x2", "y2"),
]  # fmt: skip
_FIVE_OF_106 = (104, 105, 54, 84, 90)
_SPACED_LISTS = re.compile(
    r"[ \t]((?:-?[\d.]+,){3}-?[\d.]+)[ \t](?=(?:-?[\d.]+,){211})"
)  # FaceX-Zoo
_NAME_COLUMN = re.compile("file|path|image|img|photo|source")
_AXIS = re.compile(r"([xyz])\d+|.+([xyz])\d*|([xyz])(?:left|right|nose|mouth|eye).*")


def read_annotations(path: Path) -> Annotations:
    """Read a COCO file, or a table with one face in each row."""
    text = read_text(path)
    found: Annotations = {}
    rows = _coco(path, text) if text.lstrip()[:1] == "{" else _table(path, text)
    for place, name, fields in rows:
        try:
            annotation = Annotation.from_dict(fields)
        except MaskgenError as error:
            raise MaskgenError(f"{path}, {place}: {error}") from error
        found.setdefault(name.replace("\\", "/").removeprefix("./"), []).append(annotation)
    if not found:
        raise MaskgenError(f"{path} holds no faces: give an image's name, then its box or points")
    return found


def _coco(path: Path, text: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    try:
        coco = json.loads(text)
        names = {image["id"]: str(image["file_name"]) for image in coco["images"]}
        kinds = {kind["id"]: kind["name"].lower() for kind in coco.get("categories", [])}
        others = {number for number, name in kinds.items() if not re.search("face|mask", name)}
        if not any(name.endswith("face") for name in kinds.values()):
            others.clear()  # the classes are not of things, but of faces
        for number, entry in enumerate(coco["annotations"], 1):
            if entry.get("iscrowd") or entry.get("category_id") in others:
                continue
            fields: dict[str, Any] = (
                {"box": _corners(*map(float, entry["bbox"]))} if entry.get("bbox") else {}
            )
            points = list(map(float, entry.get("keypoints") or []))
            if len(points) in (15, 204) and min(points[2::3]) > 0:
                fields["landmarks"] = list(zip(points[::3], points[1::3], strict=True))
            yield f"annotation {entry.get('id', number)}", names[entry["image_id"]], fields
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise MaskgenError(
            f"{path} is neither a manifest, with `source` and `faces` on each line, nor a COCO "
            f"file, with `images` and `annotations`: {error!r}"
        ) from error


def _corners(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y + height]


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return None


def _rows(path: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    lines = [line.strip(" ") for line in _SPACED_LISTS.sub(r",\1,", text).split("\n")]
    widest = max(lines[:50], key=len)
    delimiter = next((mark for mark in "\t;," if widest.count(mark) >= 4), " ")
    if delimiter == " ":
        lines = [line.replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            while delimiter == " " and len(cells) > 1 and _is_name_with_space(cells):
                cells[:2] = [" ".join(cells[:2])]
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise MaskgenError(f"{path}, line {reader.line_num}: {error}") from error


def _is_name_with_space(cells: list[str]) -> bool:
    return any(re.search(r"\.[A-Za-z]\w{2,3}$", cell) for cell in cells[1:])


def _table(path: Path, text: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    header: list[str] = []
    started = False
    for line, cells in _rows(path, text):
        numbers = [_number(cell) for cell in cells]
        if cells[0].startswith("#") and started:
            continue
        if not started and (cells[0].startswith("#") or len(numbers) - numbers.count(None) < 2):
            header = [re.sub(r"[\W_]|^b?box|^face", "", cell.lower()) for cell in cells]
            continue
        if not started and len(header) == len(cells) - 1:
            header.insert(0, "")  # the names have no heading
        started = True
        named = [n for n, column in enumerate(header) if _NAME_COLUMN.search(column)]
        texts = [n for n, cell in enumerate(cells) if cell and numbers[n] is None]
        at = next(iter([n for n in named if n in texts] or texts[:1]), 0)
        fields = _by_header(header, numbers) or _by_count(numbers[at + 1 :])
        if not fields:
            raise MaskgenError(
                f"{path}, line {line}: expected an image's name, then a box (4 numbers, or 5 with "
                "a score), five points (10), 68 points (136, or 204 with depth), or both"
            )
        yield f"line {line}", plain_cell(cells[at]), fields


def _by_count(numbers: list[float | None]) -> dict[str, Any] | None:
    if len(numbers) == 11:  # five points, after an identity or before a score
        numbers = max(numbers[:10], numbers[1:], key=_likeness)
    if len(numbers) == 4 + 2 * 106:
        numbers = numbers[:4] + [numbers[4 + 2 * n + axis] for n in _FIVE_OF_106 for axis in (0, 1)]
    box = _BOX_NUMBERS.get(len(numbers))
    if box is None or None in numbers:
        return None
    return {"box": numbers[:box], "landmarks": numbers[box:]}


def _likeness(numbers: list[float | None]) -> float:
    """Return how like a face five points are, from 0 to 1, whatever their place, size and roll."""
    with np.errstate(all="ignore"):
        points = np.array(numbers, float).reshape(5, 2) @ (1, 1j)
        return float(np.nan_to_num(abs(np.corrcoef(points, ARCFACE_POINTS @ (1, 1j))[0, 1])))


def _place(column: str) -> tuple[int, list[int]]:
    """Put the columns of points in order, by the parts that they name or by their numbers."""
    part = next((n for n, word in enumerate(("eye", "nose", "mouth")) if word in column), 0)
    numbers = [int(number[:9]) for number in re.findall("[0-9]+", column)]
    return part, numbers or [bool(re.search("right|^r|(eye|mouth)r", column))]


def _by_header(header: list[str], numbers: list[float | None]) -> dict[str, Any] | None:
    """Take the box and the points from the columns that are named for them, in any order."""
    values: dict[str, Any] = dict.fromkeys(header) | dict(zip(header, numbers, strict=False))
    fields: dict[str, Any] = {}
    for columns in _BOX_COLUMNS:
        if set(columns) <= values.keys() and not ("x1" in columns and "x3" in values):
            box = [values.pop(column) for column in columns]
            sized = columns[2] in ("w", "width") and None not in box
            fields["box"] = _corners(*box) if sized else box
            break
    axes: dict[str, list[float]] = {"x": [], "y": [], "z": []}
    for column in sorted(values, key=_place):
        if column != "index" and (match := _AXIS.fullmatch(column)):
            axes[next(filter(None, match.groups()))].append(values[column])
    if len(axes["x"]) == len(axes["y"]) in (5, 68):
        fields["landmarks"] = list(zip(*filter(None, axes.values()), strict=False))
    return fields
