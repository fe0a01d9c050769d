"""A mask laid out flat over its shell's grid, with its colour and its relief apart."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

import mask_templates
from maskgen.images import Image
from maskgen.templates.shells import SHELLS, Shell
from maskgen.templates.template import Rgb, parse_color

Bytes = NDArray[np.uint8]

FOLDER = Path(mask_templates.__file__).parent / "fabrics"
WIDTHS = (56, 70, 84, 98, 112, 126, 140, 168, 196, 224, 252, 280, 336, 392, 448, 672)
"""The sizes at which fabric is shaded."""
LEVEL, STEEP = 128, 64
"""A stored slope is `LEVEL + STEEP * slope`."""
VARIANTS = 6
"""Of each kind of fold. Their mirror images make as many again."""
HIDDEN = 0.25 / 255
"""The fabric that a pleat hides for each stored level, in eye distances."""
EMBLEMS = 24
"""Half are slogans, and half are badges."""
PRINT_SIDE = 2.0
"""Of a print's tile, in eye distances."""

_REDUCED = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
}


class Sheet(NamedTuple):
    """What is cut, sewn and fixed on a mask, at one size."""

    shares: Bytes
    """(h, w, 3): the shares of dyed fabric, of its paler trim, and of white parts."""
    opacity: Bytes
    slopes: Bytes
    """(h, w, 2): across and down."""
    reached: Bytes
    """The share of the light that reaches the surface."""


class Folds(NamedTuple):
    """One set of folds, at one size."""

    slopes: Bytes
    reached: Bytes
    hidden: Bytes


def size_of(width: int) -> tuple[int, int]:
    return width, width * 6 // 7


@cache
def _decoded(name: str, reduction: int) -> Bytes:
    return cv2.imdecode(np.fromfile(FOLDER / f"{name}.jpg", np.uint8), _REDUCED[reduction])


def _planes(name: str, size: tuple[int, int], count: int) -> list[Bytes]:
    """Return a built-in file's `count` planes, which it holds one below the other."""
    stored = _decoded(name, 4 if size[0] <= 168 else 2 if size[0] <= 336 else 1)
    return [cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in np.split(stored, count)]


@lru_cache(maxsize=512)
def planes(name: str, size: tuple[int, int], count: int) -> Bytes:
    """Return a print or an emblem, as the share of each of its `count` inks."""
    return cv2.merge(_planes(name, size, count))


@cache
def folds(kind: str, variant: int, width: int) -> Folds:
    """Return one of twice `VARIANTS` sets of folds."""
    if variant >= VARIANTS:
        mirrored = Folds(*(cv2.flip(p, 1) for p in folds(kind, variant - VARIANTS, width)))
        mirrored.slopes[..., 0] = -mirrored.slopes[..., 0]
        return mirrored
    across, down, reached, hidden = _planes(f"folds/{kind}-{variant}", size_of(width), 4)
    return Folds(cv2.merge([cv2.max(across, 1), down]), reached, hidden)


@cache
def _cut(name: str, width: int) -> Sheet:
    *shares, across, down, reached, opacity = _planes(f"cuts/{name}", size_of(width), 7)
    opacity = cv2.addWeighted(opacity, 1.125, opacity, 0, -16)  # JPEG leaves ripples beside it
    opacity = cv2.GaussianBlur(opacity, (3, 1), 0.8)  # its sides are seen foreshortened
    return Sheet(cv2.merge(shares), opacity, cv2.merge([across, down]), reached)


@dataclass(frozen=True, eq=False)
class Fabric:
    """A template as the natural look draws it. fabrics.json holds the built-in ones."""

    shell: Shell
    cut: str = ""
    """The name of its sheet."""
    color: Rgb = (255, 255, 255)
    folds: tuple[tuple[str, float], ...] = (("crumple", 0.3), ("drape", 0.3))
    """Two kinds of fold, and the depth of each."""
    sheen: float = 0.3
    print: str = ""
    inks: tuple[Rgb, ...] = ()
    trim: float = 1.25
    """How much paler its hems are."""
    emblems: bool = False
    """It may carry a slogan or a badge, and a binding of another colour."""
    mark: str = ""
    """The standard's name, which it may carry."""
    strap: str = "ear"
    """ "ear", "head" or "none"."""
    strap_color: Rgb = (240, 240, 238)
    strap_width: float = 0.045
    """In eye distances."""
    anchors: tuple[tuple[int, int], ...] = ((2, 2), (22, 2), (2, 30), (22, 30))
    """The grid's row and column at each strap: image-left upper and lower, then image-right."""

    def sheet(self, width: int) -> Sheet:
        return _cut(self.cut, width)

    def picture(self, width: int) -> Image | None:
        """Return the colours of a mask that was photographed, and has no single dye."""
        return None


@cache
def built_in_fabrics() -> dict[str, Fabric]:
    fabrics = {}
    for name, fields in json.loads((FOLDER / "fabrics.json").read_bytes()).items():
        fields |= {key: parse_color(fields[key]) for key in ("color", "strap_color")}
        fields |= {"shell": SHELLS[fields["shell"]], "inks": (*map(parse_color, fields["inks"]),)}
        fabrics[name] = Fabric(**fields)
    return fabrics
