"""Read other tools' faces: tables of boxes or points, and COCO files."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.faces.given import Annotation
from maskgen.files import is_image_name, plain_cell, read_text
from maskgen.images import Points

Annotations = dict[str, list[Annotation]]
"""Each image's faces, by the name that the file gives it."""

# How many of a row's numbers are its box, with any score. The rest are points.
_BOX_NUMBERS = {4: 4, 5: 5, 10: 0, 14: 4, 15: 5, 136: 0, 140: 4, 141: 5, 204: 0, 208: 4, 209: 5}
_BOX_COLUMNS = [
    ("left", "top", "right", "bottom"), ("xmin", "ymin", "xmax", "ymax"),
    *((x, y, w, h) for x, y in [("left", "top"), ("xmin", "ymin"), ("x", "y"), ("x1", "y1"),
                                 ("cx", "cy"), ("xcenter", "ycenter"), ("centerx", "centery")]
      for w, h in [("w", "h"), ("width", "height")]),
    ("x0", "y0", "x1", "y1"), ("x1", "y1", "x2", "y2"),
]  # fmt: skip
_FIVE_OF_106 = (104, 105, 54, 84, 90)
_SPACED_LISTS = re.compile(
    r"[ \t]((?:-?[\d.]+,){3}-?[\d.]+)[ \t](?=(?:-?[\d.]+,){211})"
)  # FaceX-Zoo
_WIDER = re.compile(r"[^\n]*\.[A-Za-z]{3,4} *\n(\d+ *\n)?-?[\d.]+( +-?[\d.]+){3,} *(\n|$)")
_NOT_OF_A_HEADING = r"^(b?box|face(rect)?|target)|[\W_]"
_CLASS = re.compile("class|label|category|^name$")
_NAME_COLUMN = re.compile("file|path|image|img|photo|source")
_AXIS = re.compile(r"([xyz])\d+|.+([xyz])\d*|([xyz])(?:left|right|nose|mouth|eye).*")


class _Entry(NamedTuple):
    place: str
    name: str
    fields: dict[str, Any]
    kind: str = ""
    """The name of its class."""


def read_annotations(path: Path) -> Annotations:
    """Read a COCO file, a list in WIDER FACE's layout, or a table with one face in each row."""
    text = read_text(path)
    read = _coco if text.lstrip()[:1] == "{" else _wider if _WIDER.match(text) else _table
    entries = list(read(path, text))
    # Without a class for faces, the classes are not of things, but of faces: "woman", "with_mask".
    kinds = {entry.kind.removesuffix("s") for entry in entries}
    wanted = next((word for word in ("face", "head") if any(k.endswith(word) for k in kinds)), "")
    found: Annotations = {}
    for place, name, fields, kind in entries:
        known = {key: value for key, value in fields.items() if not _is_blank(key, value)}
        if not known or (kind and wanted not in kind and "mask" not in kind):
            continue
        try:
            annotation = Annotation.from_dict(known)
        except MaskgenError as error:
            raise MaskgenError(f"{path}, {place}: {error}") from error
        found.setdefault(name.replace("\\", "/").removeprefix("./"), []).append(annotation)
    if not found:
        raise MaskgenError(f"{path} holds no faces: give an image's name, then its box or points")
    if all(each.box is not None and each.box.max() < 2 for own in found.values() for each in own):
        raise MaskgenError(f"{path} gives its boxes as shares of the image: give them in pixels")
    return found


def _is_blank(key: str, value: Any) -> bool:
    """Tell how tools write that they found nothing: blanks, NaN, zeros, or a box with no area."""
    numbers = np.array(value, float).ravel()
    if len(set(numbers[np.isfinite(numbers)])) < 2:
        return True
    return key == "box" and bool((numbers[:2] == numbers[2:4]).any())


def _coco(path: Path, text: str) -> Iterator[_Entry]:
    try:
        coco = json.loads(text)
        names = {image["id"]: str(image["file_name"]) for image in coco["images"]}
        kinds = {kind["id"]: kind["name"].lower() for kind in coco.get("categories", [])}
        for number, entry in enumerate(coco["annotations"], 1):
            if entry.get("iscrowd"):
                continue
            keys = ("face_box", "face_kpts") if "face_box" in entry else ("bbox", "keypoints")
            box, points = (list(map(float, entry.get(key) or [])) for key in keys)
            fields: dict[str, Any] = {"box": _corners(*box)} if box else {}
            if len(points) in (15, 204) and min(points[2::3]) > 0:
                fields["landmarks"] = _unmirrored(np.reshape(points, (-1, 3))[:, :2])
            place, kind = f"annotation {entry.get('id', number)}", entry.get("category_id")
            yield _Entry(place, names[entry["image_id"]], fields, kinds.get(kind, ""))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise MaskgenError(
            f"{path} is neither a manifest, with `source` and `faces` on each line, nor a COCO "
            f"file, with `images` and `annotations`: {error!r}"
        ) from error


def _wider(path: Path, text: str) -> Iterator[_Entry]:
    """A name's line is followed by its faces' x, y, width and height, in RetinaFace's lists too."""
    name = ""
    for number, line in enumerate(text.split("\n"), 1):
        numbers: list[Any] = list(map(_number, line.split()))
        if None in numbers:
            name = line.lstrip("# ").strip()
        elif len(numbers) >= 4:
            yield _Entry(f"line {number}", name, {"box": _corners(*numbers[:4])})


def _unmirrored(points: Points) -> Points:
    """Put five points in the image's order, where left and right were named as the person's."""
    if points.shape != (5, 2):
        return points
    return max(points, points[[1, 0, 2, 4, 3]], key=_likeness)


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
            while delimiter == " " and any(map(is_image_name, cells[1:-1])):
                cells[:2] = [" ".join(cells[:2])]
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise MaskgenError(f"{path}, line {reader.line_num}: {error}") from error


def _table(path: Path, text: str) -> Iterator[_Entry]:
    header: list[str] = []
    started = False
    for line, cells in _rows(path, text):
        numbers = [_number(cell) for cell in cells]
        if (cells[0].startswith("#") and started) or (len(cells) == 1 and is_image_name(cells[0])):
            continue
        if not started and (cells[0].startswith("#") or len(numbers) - numbers.count(None) < 2):
            if not any(map(is_image_name, cells)):
                header = [re.sub(_NOT_OF_A_HEADING, "", cell.lower()) for cell in cells]
            continue
        if not started and len(header) == len(cells) - 1:
            header.insert(0, "")  # the names have no heading
        started = True
        texts = [n for n, cell in enumerate(cells) if cell and numbers[n] is None]
        named = [n for n in texts if n < len(header) and _NAME_COLUMN.search(header[n])]
        at = [*(n for n in named + texts if is_image_name(cells[n])), *named, *texts, 0][0]
        kinds = [n for n in texts if n != at and (n >= len(header) or _CLASS.search(header[n]))]
        rest = [number for n, number in enumerate(numbers) if n > at and n not in kinds]
        fields = _by_header(header, numbers) or _by_count(rest or numbers[:at])
        if not fields:
            raise MaskgenError(
                f"{path}, line {line}: expected an image's name, then a box (4 numbers, or 5 with "
                "a score), five points (10), 68 points (136, or 204 with depth), or both"
            )
        kind = cells[kinds[0]].lower() if kinds else ""
        yield _Entry(f"line {line}", plain_cell(cells[at]), fields, kind)


def _by_count(numbers: list[float | None]) -> dict[str, Any] | None:
    if len(numbers) == 11:  # five points, after an identity or before a score
        numbers = max(numbers[:10], numbers[1:], key=_likeness)
    if len(numbers) == 4 + 2 * 106:
        numbers = numbers[:4] + [numbers[4 + 2 * n + axis] for n in _FIVE_OF_106 for axis in (0, 1)]
    box = _BOX_NUMBERS.get(len(numbers))
    if box is None or None in numbers:
        return None
    return {"box": numbers[:box], "landmarks": numbers[box:]}


def _likeness(numbers: list[float | None] | Points) -> float:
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
            if sized and "c" in columns[0]:  # its centre
                box[:2] = box[0] - box[2] / 2, box[1] - box[3] / 2
            fields["box"] = _corners(*box) if sized else box
            break
    axes: dict[str, list[float]] = {"x": [], "y": [], "z": []}
    for column in sorted(values, key=_place):
        if column != "index" and (match := _AXIS.fullmatch(column)):
            axes[next(filter(None, match.groups()))].append(values[column])
    if len(axes["x"]) == len(axes["y"]) in (5, 68):
        points = list(zip(*filter(None, axes.values()), strict=False))
        fields["landmarks"] = _unmirrored(np.array(points, float))
    return fields
