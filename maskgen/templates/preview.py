"""Pictures of a template by itself."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from maskgen.errors import UnreadableError
from maskgen.files import check_output
from maskgen.images import Image, read_image
from maskgen.templates.template import Template

_SIZE = np.array([672, 576])


def check_preview(picture: Path, overwrite: bool) -> Path:
    """Return where a template's preview goes, or refuse if a file of the user's lies there."""
    path = picture.parent / "previews" / f"{picture.stem}.jpg"  # not to be taken for a template
    with suppress(UnreadableError):  # one without a signature is known by its odd size
        overwrite = overwrite or read_image(path).shape[:2] == (_SIZE[1], _SIZE.sum())
    check_output(path, "templates check", overwrite)
    return path


def draw_template(template: Template, points: bool = False) -> Image:
    """Show the cut-out on a chequered ground, and its numbered points and anchors if asked."""
    size = np.array(template.pixels.shape[1::-1])
    low = np.minimum(template.points.min(axis=0) - 0.04 * size, 0)
    high = np.maximum(template.points.max(axis=0) + 0.04 * size, size)
    scale = (_SIZE / (high - low)).min()
    shift = np.rint(_SIZE / 2 - scale * (low + high) / 2).astype(int)
    squares = np.indices(tuple(_SIZE[::-1] // 24)).sum(axis=0) % 2
    ground = np.array([(168, 146, 132), (182, 161, 147)], np.uint8)[squares]
    canvas = PIL.Image.fromarray(ground).resize(_SIZE.tolist(), PIL.Image.Resampling.NEAREST)
    mask = PIL.Image.fromarray(template.pixels).resize(np.ceil(size * scale).astype(int).tolist())
    canvas.paste(mask, tuple(shift.tolist()), mask)
    if points:
        pen, font = PIL.ImageDraw.Draw(canvas), PIL.ImageFont.load_default(16)
        fan = template.points * scale + shift
        for index in range(1, 16):
            pen.line(fan[[0, index, min(index + 1, 15)]].ravel().tolist(), "#ffd60a")
        marks = [(str(index), point, "#c1121f") for index, point in enumerate(fan)]
        if template.straps:
            anchors = template.straps.anchors * scale + shift
            marks += [(f"a{index}", point, "#0353a4") for index, point in enumerate(anchors)]
        for label, (x, y), color in marks:
            pen.ellipse((x - 4, y - 4, x + 4, y + 4), color, "white")
            inward = (x < _SIZE[0] / 2) == label.startswith("a")
            at = (x + (18 if inward else -16), y)
            pen.text(at, label, color, font, "mm", stroke_width=2, stroke_fill="white")
    return np.array(canvas)
