"""The JSON file beside a template's picture: control points, straps and description."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError, printable
from maskgen.files import read_text
from maskgen.images import Points
from maskgen.templates.template import Straps, Template, parse_color

FORMAT = 1
MAX_BYTES = 100_000

_JAW = [(51, 124), (58, 200), (72, 274), (99, 344), (142, 406), (197, 457), (262, 497)]
MEAN_POINTS = np.array(
    [(336, 72), *_JAW, (336, 509), *((672 - x, y) for x, y in reversed(_JAW))], float
)
"""The control points of the mean face on the built-in templates' 672×576 canvas."""


def read_points_file(path: Path) -> dict[str, Any]:
    """Return the `points`, `shape`, `description` and `straps` of a `Template`."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise MaskgenError(f"{path} is over {MAX_BYTES // 1000} kB, so it is not a points file")
    try:
        return _fields(json.loads(read_text(path), object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        raise MaskgenError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}); "
            "look for a comment, a curly quote, or a missing or extra comma"
        ) from error
    except (ValueError, RecursionError) as error:
        raise MaskgenError(f"{path}: {error}") from error


def points_file(template: Template) -> bytes:
    """Return the file's contents, with one point on each line."""
    fields: dict[str, Any] = {
        "format": FORMAT,
        "shape": template.shape,
        "description": template.description,
        "points": np.rint(template.points).astype(int).tolist(),
    }
    if straps := template.straps:
        fields["straps"] = {
            "kind": straps.kind,
            "color": "#" + bytes(straps.color).hex(),
            "width": round(straps.width),
            "anchors": np.rint(straps.anchors).astype(int).tolist(),
        }
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    return (re.sub(r"\[\n +(-?\d+),\n +(-?\d+)\n +\]", r"[\1, \2]", text) + "\n").encode()


def _fields(fields: Any) -> dict[str, Any]:
    version = fields.get("format", FORMAT) if isinstance(fields, dict) else FORMAT
    if not _is_number(version) or version < 1:
        raise ValueError(f'"format" must be {FORMAT}, not {_shown(version)}')
    if version > FORMAT:
        raise ValueError(f"format {version} is newer than this maskgen reads: upgrade maskgen")
    _check_keys(fields, "the file", ("format", "shape", "description", "points", "straps"))
    points = _points(fields, "points", 16)
    texts = {"shape": fields.get("shape", "custom"), "description": fields.get("description", "")}
    for key, text in texts.items():
        if not isinstance(text, str):
            raise ValueError(f'"{key}" must be text in quotes, not {_shown(text)}')
        texts[key] = printable(text, " ")
    return {"points": points, "straps": _straps(fields.get("straps"), points), **texts}


def _straps(fields: Any, points: Points) -> Straps | None:
    if fields is None:
        return None
    _check_keys(fields, '"straps"', ("kind", "color", "width", "anchors"))
    kind = fields.get("kind", "ear")
    if kind not in ("ear", "head", "none"):
        raise ValueError(f'the straps\' "kind" must be "ear", "head" or "none", not {_shown(kind)}')
    if kind == "none":
        return None
    color = fields.get("color", "#e6e6e3")
    if not isinstance(color, str) or not re.fullmatch("#?([0-9a-fA-F]{3}){1,2}", color):
        raise ValueError(f'the straps\' "color" must be like "#3366cc", not {_shown(color)}')
    face_width = float(np.ptp(points[:, 0]))
    width = fields.get("width", face_width / 50)
    if "width" in fields and not (_is_number(width) and 0 < width <= face_width / 4):
        raise ValueError(
            f'the straps\' "width" must be above 0 and at most {face_width / 4:g} pixels, '
            f"not {_shown(width)}"
        )
    return Straps(kind, parse_color(color), width, _points(fields, "anchors", 4))


def _points(fields: dict[str, Any], key: str, count: int) -> Points:
    points = fields.get(key)
    if not isinstance(points, list):
        raise ValueError(f'"{key}" must be there, as a list of {count} [x, y] pairs')
    if len(points) != count:
        raise ValueError(f'"{key}" must have {count} [x, y] pairs, not {len(points)}')
    for index, point in enumerate(points):
        if not (isinstance(point, list) and len(point) == 2 and all(map(_is_number, point))):
            raise ValueError(
                f'number {index} of "{key}" (counting from 0) must be [x, y] in pixels, '
                f"not {_shown(point)}"
            )
    return np.array(points, float)


def _check_keys(fields: Any, what: str, known: tuple[str, ...]) -> None:
    if not isinstance(fields, dict):
        raise ValueError(f"{what} must be a JSON object in braces, not {_shown(fields)}")
    for key in fields:
        if key not in known:
            raise ValueError(f"{what} has the unknown key {_shown(key)}: use {', '.join(known)}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"{_shown(key)} is given twice: remove one")
        fields[key] = value
    return fields


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e6


def _shown(value: Any) -> str:
    return json.dumps(value)[:60]
