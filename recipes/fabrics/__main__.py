"""Write the natural look's cuts, folds and prints, and the list of fabrics, into a folder."""

import argparse
import json
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from maskgen.files import write_bytes
from maskgen.templates.fabric import EMBLEMS, HIDDEN, LEVEL, VARIANTS
from recipes.fabrics.cuts import cut
from recipes.fabrics.flat import EYE_DISTANCE, Flat
from recipes.fabrics.folds import FOLDS
from recipes.fabrics.tiles import TILES, emblem, mark
from recipes.templates.catalogue import BLACK, CORD, DESIGNS, SMALL_PRINT, WHITE, Design
from recipes.templates.fields import Field

# The two kinds of fold that each kind of mask takes, with their depths.
_FOLDS = {
    "surgical": [("pleats", 1), ("crumple", 0.6)],
    "pleated": [("tucks", 1), ("crumple", 0.4)],
    "cloth": [("drape", 1), ("crumple", 0.6)],
    "sponge": [("drape", 0.6), ("crumple", 0.1)],
    "kn95": [("crumple", 0.6), ("drape", 0.25)],
    "cup": [("crumple", 0.3), ("crumple", 0.1)],
    "kf94": [("crumple", 0.8), ("drape", 0.4)],
    "duckbill": [("crumple", 0.9), ("drape", 0.5)],
}
_SHEEN = {"nonwoven": 0.6, "felt": 0.4, "foam": 0.45, "cotton": 0.35, "knit": 0.25, "twill": 0.25}
# A template's picture has its light painted in, so its colours are not those of the fabric.
_DYES = {
    WHITE: "#f0f2f6", BLACK: "#19191d", CORD: "#f2f2f2", "#8fc0e0": "#9ccbea",
    "#6f9cc4": "#9fbcd6", "#b0cde2": "#bfdcf2",
    "#d7dadd": "#e9eef5", "#d9d8d3": "#eeeeec", "#dad9d5": "#f0f0ee", "#dbd9d4": "#efeeec",
    "#d5d9dc": "#eaeef2", "#7fb8a8": "#94cac4", "#dcaab6": "#e8c6cd", "#4ba6ab": "#68b2b6",
    "#27324f": "#1e2740", "#232325": "#1b1b1e", "#242426": "#1d1d20", "#d8d7d3": "#e2e4ea",
}  # fmt: skip


def _cut_name(design: Design) -> str:
    parts = design.material, design.clip and "clip", design.valve and "valve"
    return "-".join(filter(None, (design.model.__name__, *parts)))


def _shell(design: Design) -> str:
    """A valve on a folding respirator leaves its shape as it is."""
    return "kn95" if design.model.__name__ == "kn95" else design.shape


def describe(design: Design) -> dict[str, Any]:
    """Return the fields of the design's `Fabric`."""
    kind = design.model.__name__
    on_head = kind in ("cup", "duckbill")
    rows = {"cup": (5, 19), "kf94": (5, 17), "duckbill": (8, 14), "kn95": (3, 21)}.get(
        kind, (2, 22)
    )
    return {
        "shell": _shell(design),
        "cut": _cut_name(design),
        "color": _DYES.get(design.colour, design.colour),
        "folds": _FOLDS[kind],
        "sheen": _SHEEN[design.material],
        "print": design.pattern.__name__ if design.pattern else "",
        "inks": design.inks[:3],
        "trim": 1.7 if design.material == "nonwoven" else 1.25,
        "mark": "" if design.valve else design.mark,
        "emblems": kind in ("cloth", "sponge") and not design.pattern,
        "strap": "head" if on_head else "ear",
        "strap_color": _DYES.get(design.strap, design.strap),
        "strap_width": 0.09 if kind == "sponge" else 0.065 if on_head else 0.042,
        "anchors": [(row, column) for column in (2, 30) for row in rows],
    }


def _cut(design: Design, rng: np.random.Generator) -> list[Field]:
    return cut(Flat(_shell(design), rng), design)


def _folds(kind: Callable[[Flat], None], rng: np.random.Generator) -> list[Field]:
    kind(flat := Flat("surgical", rng))
    return [*flat.relief(), LEVEL + flat.hidden / EYE_DISTANCE / HIDDEN]


def _tile(name: str, rng: np.random.Generator) -> list[Field]:
    inks = TILES[name](rng)
    return [255 * ink for ink in inks] + [0 * inks[0]] * (3 - len(inks))


def _inked(
    make: Callable[..., list[Field]], which: object, rng: np.random.Generator
) -> list[Field]:
    return [255 * ink for ink in make(which, rng)]


def files() -> Iterator[tuple[str, Callable[[np.random.Generator], list[Field]]]]:
    """Yield each picture's name, and what makes its planes."""
    for name, design in {_cut_name(design): design for design in DESIGNS}.items():
        yield f"cuts/{name}", partial(_cut, design)
    for kind in FOLDS:
        for variant in range(VARIANTS):
            yield f"folds/{kind.__name__}-{variant}", partial(_folds, kind)
    for name in TILES:
        yield f"prints/{name}", partial(_tile, name)
    for number in range(EMBLEMS):
        yield f"emblems/{number}", partial(_inked, emblem, number)
    for name in SMALL_PRINT:
        yield f"emblems/{name}", partial(_inked, mark, name)


def render(name: str) -> np.ndarray:
    """Return a picture: its planes, one below the other. Its name seeds it."""
    planes = dict(files())[name](np.random.default_rng(zlib.crc32(name.encode())))
    return np.rint(np.vstack(planes)).clip(0, 255).astype(np.uint8)


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m recipes.fabrics", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder; files of the same names are replaced")
    parser.add_argument("start", nargs="?", default="", help="render only names that start so")
    arguments = parser.parse_args()
    options = [cv2.IMWRITE_JPEG_QUALITY, 88, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    for name, _ in files():
        if name.startswith(arguments.start):
            encoded = cv2.imencode(".jpg", render(name), options)[1]
            write_bytes(arguments.out / f"{name}.jpg", encoded.tobytes())
    lines = (f' "{design.name}": {json.dumps(describe(design))}' for design in DESIGNS)
    write_bytes(arguments.out / "fabrics.json", ("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    main()
