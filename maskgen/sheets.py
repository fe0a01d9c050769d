"""Captioned grids of pictures."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import PIL.ImageOps

from maskgen.files import signature, write_bytes
from maskgen.images import Image, Photo, encode

_GAP = 4
_CAPTION = 20


def contact_sheet(
    tiles: Sequence[Image], labels: Sequence[str], columns: int | None = None, width: int = 200
) -> Image:
    """Lay tiles out in rows, each `width` pixels wide, with its label below it."""
    columns = min(len(tiles), columns or math.ceil(math.sqrt(2 * len(tiles))))
    height = max(1, round(width * tiles[0].shape[0] / tiles[0].shape[1]))
    step_x, step_y = width + _GAP, height + _CAPTION + _GAP
    size = (columns * step_x + _GAP, math.ceil(len(tiles) / columns) * step_y + _GAP)
    sheet = PIL.Image.new("RGB", size, "white")
    pen, font = PIL.ImageDraw.Draw(sheet), PIL.ImageFont.load_default(13)
    for index, (tile, label) in enumerate(zip(tiles, labels, strict=True)):
        x, y = _GAP + index % columns * step_x, _GAP + index // columns * step_y
        sheet.paste(
            PIL.ImageOps.pad(PIL.Image.fromarray(tile), (width, height), color="white"), (x, y)
        )
        pen.text((x + width / 2, y + height + _CAPTION / 2), label, "black", font, anchor="mm")
    return np.array(sheet)


def write_sheet(path: Path, sheet: Image, command: str) -> None:
    """Write a picture that `check_output` will know as a result of `command`."""
    write_bytes(path, encode(Photo(sheet), path.suffix, signature(command)))
