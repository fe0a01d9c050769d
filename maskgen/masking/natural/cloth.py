"""One mask's fabric, flat: its folds, its colours, and the light on both."""

import cmath
import math
from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np

from maskgen.images import Image
from maskgen.masking.choice import Draw
from maskgen.masking.natural.lamp import SIDE, SPAN, Lamp
from maskgen.masking.natural.shell import Surface
from maskgen.masking.warp import as_pairs, look_up
from maskgen.steps import Steps
from maskgen.templates.fabric import (
    EMBLEMS,
    HIDDEN,
    LEVEL,
    PRINT_SIDE,
    STEEP,
    VARIANTS,
    Bytes,
    Fabric,
    folds,
    planes,
    size_of,
)
from maskgen.templates.shells import Field, Shell
from maskgen.templates.template import parse_color

QUIRKS = 4
"""How many random numbers `shade` takes."""

_INKS = (255, 255, 255), (250, 250, 245), (220, 40, 48), (214, 176, 70), (235, 238, 245)
_DARK_INKS = (30, 32, 40), (32, 52, 110), (180, 36, 44), (30, 32, 40), (50, 50, 54)
_TO_INK = np.eye(3) / 255
_OVER_GROUND = np.array([(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (-1, -1, -1, 255)]) / 255
_DYED, _PARTS = np.array([[(1, 0.85, 0)] * 3, [(0, 0, 1)] * 3], np.float32)


def shade(
    fabric: Fabric,
    surface: Surface,
    lamp: Lamp,
    draw: Draw,
    pattern: Image | None,
    width: int,
    quirks: list[float],
) -> Steps[Bytes]:
    """Return the lit fabric as RGBA, laid out over the shell's grid."""
    slopes, reached, hidden = _relief(fabric, width, quirks)
    yield
    colors, usual = _colors(fabric, draw, pattern, hidden, lamp.vividness)
    yield
    table = lamp.table(usual, fabric.sheen)
    yield
    # A fold tilts the shell's normal, and the sum is a place in the lamp's table.
    normals, scale = cv2.resize(surface.facing, size_of(width)), (SIDE - 1) / (2 * SPAN)
    middle = (SIDE - 1) / 2 + LEVEL / STEEP * scale
    at = cv2.addWeighted(normals, scale, slopes.astype(np.float32), -scale / STEEP, middle)
    lit = cv2.cvtColor(lamp.light(colors, table, at, reached), cv2.COLOR_RGB2RGBA)
    lit[..., 3] = fabric.sheet(width).opacity
    return lit


def _relief(fabric: Fabric, width: int, quirks: list[float]) -> tuple[Bytes, Bytes, Bytes]:
    """Add two stored sets of folds, chosen and deepened at random, to the sheet's own relief."""
    _, _, slopes, reached = fabric.sheet(width)
    hidden = []
    for (kind, depth), which, deeper in zip(fabric.folds, quirks[:2], quirks[2:], strict=True):
        more = folds(kind, int((which + 1) * VARIANTS), width)
        depth *= 0.9 + 0.35 * deeper
        slopes = cv2.addWeighted(slopes, 1, more.slopes, depth, -LEVEL * depth)
        reached = cv2.addWeighted(reached, 1, more.reached, 0.6 * depth, -153 * depth)
        hidden.append(more.hidden)
    return slopes, reached, hidden[0]


def _colors(
    fabric: Fabric, draw: Draw, pattern: Image | None, hidden: Bytes, vividness: float
) -> tuple[Image, tuple[float, ...]]:
    """Return the fabric's colours without light, and the usual one among them."""
    width = hidden.shape[1]
    own = draw.color is None and pattern is None
    if own and (picture := fabric.picture(width)) is not None:
        return picture, cv2.mean(picture)[:3]
    shares = fabric.sheet(width).shares
    if pattern is None and not (own and fabric.print):
        # No fabric is as dark as 0 or as bright as 255. Batches of white and black differ least.
        color = [c * (1 + 0.45 * draw.shade * (1 - c / 255)) for c in fabric.color]
        color = _tinted(color, draw.print_hue / 4, vividness)
        color = [14 + 0.9 * c for c in parse_color(draw.color)] if draw.color else color
        trim = min(fabric.trim * max(color), 244)
        hem = [trim] * 3 if fabric.trim > 1.5 else [c * trim / max(*color, 1) for c in color]
        if own and fabric.emblems and draw.print_y > 0.75:
            hem = [190.0 if max(color) < 100 else 40.0] * 3
        colors = cv2.transform(shares, np.array([color, hem, [240] * 3], np.float32).T / 240)
        if own and (fabric.emblems or fabric.mark) and draw.emblem is not None:
            _stamp(colors, fabric, draw, max(color) < 150)
        return colors, tuple(color)
    at = _flat(fabric.shell, width, pattern is None).copy()
    at.imag += hidden * np.float32(HIDDEN)  # which breaks the print at each pleat
    if pattern is not None:
        side = min(round(width * 1.1), len(pattern))
        tile = cv2.resize(pattern, (side, side), interpolation=cv2.INTER_AREA)
        tile = cv2.convertScaleAbs(tile, alpha=0.9, beta=14)
        place = complex(draw.print_x, draw.print_y) * 0.03 + (0.5 + 0.47j)
        turn = cmath.rect(draw.print_scale**-0.3 / 3.4, math.radians(draw.print_turn / 4))
        at = as_pairs(at * (turn * side) + place * side)
        printed = cv2.remap(tile, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        usual = cv2.mean(tile)[:3]
    else:
        side = round(width * 0.55 * 1.25 ** round(math.log(draw.print_scale, 1.25)))
        (tile, mean), inks = _tile(fabric.print, side), _inks(fabric, draw, vividness)
        turn = cmath.rect(1 / (PRINT_SIDE * draw.print_scale), math.radians(draw.print_turn))
        at = as_pairs(at * turn + complex(draw.print_x, draw.print_y) / 2)
        spread = look_up(tile, (at - np.floor(at)) * side)
        printed = cv2.transform(cv2.cvtColor(spread, cv2.COLOR_RGBA2RGB), inks)
        usual = tuple(inks.dot(mean).clip(0, 255).tolist())
    dyed, parts = _dyed_and_white(fabric, width)
    return cv2.add(cv2.multiply(printed, dyed, scale=1 / 240), parts), usual


@lru_cache(maxsize=256)
def _tile(name: str, side: int) -> tuple[Bytes, tuple[float, ...]]:
    """Return a print's shares as OpenCV warps them fastest, and their means followed by 1."""
    shares = planes(f"prints/{name}", (side, side), 3)
    wrapped = cv2.copyMakeBorder(shares, 0, 1, 0, 1, cv2.BORDER_WRAP)
    return cv2.cvtColor(wrapped, cv2.COLOR_RGB2RGBA), (*cv2.mean(shares)[:3], 1)


@lru_cache(maxsize=64)
def _dyed_and_white(fabric: Fabric, width: int) -> tuple[Bytes, Bytes]:
    shares = fabric.sheet(width).shares
    return cv2.transform(shares, _DYED), cv2.transform(shares, _PARTS)


def _tinted(color: Sequence[float], degrees: float, vividness: float) -> list[float]:
    """Turn a colour about the axis of grey, and draw it toward that axis."""
    red, green, blue = color
    turn = cmath.rect(vividness, math.radians(degrees))
    grey, own, aside = (red + green + blue) / 3 * (1 - turn.real), turn.real, 0.577 * turn.imag
    pairs = (red, blue - green), (green, red - blue), (blue, green - red)
    return [max(grey + own * c + aside * others, 0) for c, others in pairs]


def _inks(fabric: Fabric, draw: Draw, vividness: float) -> Field:
    """Return the matrix from a tile's shares to colours."""
    inks = [*fabric.inks, *[fabric.color] * (4 - len(fabric.inks))]
    colors = np.array([_tinted(ink, draw.print_hue, 0.9 * vividness) for ink in inks])
    return colors.T.dot(_OVER_GROUND) * (1 + 0.08 * draw.shade)


@cache
def _flat(shell: Shell, width: int, pieced: bool) -> np.ndarray:
    """Return each texel's place on the fabric, as x + iy. Two panels come from different places."""
    places = cv2.resize(shell.flat, size_of(width)).view(np.complex64)[..., 0] - 1j * LEVEL * HIDDEN
    places[:, : width // 2] += 0.13j * (pieced and shell.ridge)
    return places


def _stamp(colors: Image, fabric: Fabric, draw: Draw, on_dark: bool) -> None:
    """Print a slogan across the mouth, or a badge or a standard's name on one cheek."""
    assert draw.emblem is not None
    height, width = colors.shape[:2]
    ink, number = divmod(draw.emblem, EMBLEMS)
    name, inks = fabric.mark or number, _INKS if on_dark else _DARK_INKS
    if fabric.mark:
        side = math.copysign(0.7, draw.print_x) if fabric.shell.ridge else 0
        across, centre = 0.85 * draw.print_scale**0.7, complex(side, 0.25 + 0.25 * draw.print_y)
        inks = (90, 92, 98), (60, 84, 140), (130, 132, 136), (70, 70, 74), (110, 112, 116)
    elif number < EMBLEMS // 2:
        across, centre = 2.05 * draw.print_scale**0.3, complex(0, 0.18 + 0.15 * draw.print_y)
    else:
        side = math.copysign(0.75, draw.print_x) + 0.25 * draw.print_x
        across, centre = 1.15 * draw.print_scale**0.7, complex(side, 0.1 + 0.2 * draw.print_y)
    half = max(round(width * across / 6.8 / 4) * 4, 4)
    tile = planes(f"emblems/{name}", (2 * half, half), 1)
    part = np.s_[height // 5 : -height // 8]
    scale = 2 * half / across
    shift = (1j * LEVEL * HIDDEN - centre) * scale + complex(half, half / 2)
    at = as_pairs(_flat(fabric.shell, width, False)[part] * scale + shift)
    share = cv2.cvtColor(cv2.remap(tile, at, None, cv2.INTER_LINEAR), cv2.COLOR_GRAY2RGB)
    color = _TO_INK * inks[ink % len(inks)]
    ground = cv2.multiply(colors[part], ~share, scale=1 / 255)
    colors[part] = cv2.add(ground, cv2.transform(share, color))
