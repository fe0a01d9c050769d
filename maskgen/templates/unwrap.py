"""Make fabric for the natural look from a picture of a worn mask."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from maskgen.images import Image, Plane, to_plane
from maskgen.templates.fabric import LEVEL, WIDTHS, Bytes, Fabric, Sheet, size_of
from maskgen.templates.fan import Fan, Patches
from maskgen.templates.shells import COLUMNS, SHELLS
from maskgen.templates.template import Template

_SHELL = SHELLS["custom"]
# The mean head's jaw from the chin outward, a little enlarged, since the shell stands off it.
_JAW = np.array([1.76j, 0.3 + 1.7j, 0.56 + 1.55j, 0.75 + 1.38j, 0.93 + 1.12j, 1.03 + 0.86j,
                 1.1 + 0.55j, 1.12 + 0.25j])  # fmt: skip
_ON_HEAD = Fan(np.r_[0, -_JAW[:0:-1].conj(), _JAW])


@dataclass(frozen=True, eq=False, kw_only=True)
class Unwrapped(Fabric):
    """A template's picture, projected onto a shell from the front. Its folds stay painted in."""

    template: Template
    places: Plane
    """Where each point of the shell's grid lies in the picture."""
    _sheets: dict[int, Sheet] = field(default_factory=dict, init=False, repr=False)
    _pictures: dict[int, Image] = field(default_factory=dict, init=False, repr=False)

    def _spread(self, width: int, dye: tuple[int, int, int] | None) -> Bytes:
        # Finer than is asked for, since the shell's sides stretch a few pixels of the picture.
        template, fine = self.template, min(3 * width, WIDTHS[-1])
        halvings = max(math.floor(math.log2(3.2 * template.unit / fine)), 0)
        level = template.level(halvings) if dye is None else template.dyed(halvings, dye)
        at = ((self.places + (0.5 + 0.5j)) / 2**halvings + (0.5 + 0.5j)).astype(np.complex64)
        dense = cv2.resize(at[..., None].view(np.float32), size_of(fine))
        spread = cv2.remap(level, dense, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        spread[..., 3] = np.clip(3 * spread[..., 3].astype(int) - 255, 0, 255)
        return cv2.resize(spread, size_of(width), interpolation=cv2.INTER_AREA)

    def sheet(self, width: int) -> Sheet:
        if width not in self._sheets:
            white, black = (self._spread(width, (level,) * 3) for level in (255, 0))
            dyed = (white[..., 1].astype(np.float32) - black[..., 1]) / (0.84 * 255)
            parts = np.maximum(black[..., 1] - 22 * dyed, 0)
            shares = cv2.convertScaleAbs(np.dstack([240 * dyed, 0 * dyed, parts]))
            opacity = np.pad(white[1:-1, 1:-1, 3], 1)
            level = np.full((*opacity.shape, 2), LEVEL, np.uint8)
            self._sheets[width] = Sheet(shares, opacity, level, np.full_like(opacity, 255))
        return self._sheets[width]

    def picture(self, width: int) -> Image:
        if width not in self._pictures:
            self._pictures[width] = self._spread(width, None)[..., :3].copy()
        return self._pictures[width]


def unwrap(template: Template) -> Fabric:
    """Return the template as fabric on a shell."""
    x, y, _ = _SHELL.grid
    places = Patches(_ON_HEAD, template.fan())(x + 1j * y)
    if (straps := template.straps) is None:
        return Unwrapped(_SHELL, sheen=0.15, strap="none", template=template, places=places)
    nearest = np.abs(places.ravel() - to_plane(straps.anchors)[:, None]).argmin(axis=1)
    return Unwrapped(
        _SHELL,
        sheen=0.15,
        strap=straps.kind,
        strap_color=straps.color,
        strap_width=straps.width / template.unit,
        anchors=tuple(divmod(index, COLUMNS) for index in nearest.tolist()),
        template=template,
        places=places,
    )
