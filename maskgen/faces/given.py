"""Complete a face that someone else has placed: a box, five points, or 68."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces.align import face_from_five
from maskgen.faces.face import Face
from maskgen.faces.finder import PLAUSIBLE, SURE, polish, refine
from maskgen.faces.frame import Frame
from maskgen.faces.landmarks import five_points
from maskgen.faces.networks import Fit, Pyramid
from maskgen.images import Image, Points

_AGREED = 0.17  # the mean gap between given and fitted five points, in face sizes
_LOOSEST_BOX = 2.6  # in face sizes: some tools box the whole head


@dataclass(frozen=True, eq=False)
class Annotation:
    """What is known of one face. It has a box, points, or both."""

    box: Points | None = None
    """Left, top, right and bottom."""
    points: Points | None = None
    """(5, 2), (68, 2) or (68, 3)."""

    @classmethod
    def from_dict(cls, fields: Any) -> "Annotation":
        """Read one entry of a row's `faces`. A box may end with a detector's score."""
        if not isinstance(fields, dict):
            raise MaskgenError("a face is an object with a `box`, `landmarks`, or both")
        box, points = (_numbers(fields.get(key), key) for key in ("box", "landmarks"))
        if box is None and points is None:
            raise MaskgenError("a face needs a `box`, `landmarks`, or both")
        if box is not None and not (box.size in (4, 5) and (box[2:4] > box[:2]).all()):
            raise MaskgenError("a box is left, top, right and bottom, not a width and height")
        if points is not None:
            if points.size not in (10, 136, 204):
                raise MaskgenError("landmarks are 5 or 68 points of x and y, or 68 with a depth")
            points = points.reshape(-1, 3 if points.size == 204 else 2)
            left, right, _, mouth, _ = (_five(points) @ (1, 1j)).tolist()
            across, down = right - left, mouth - left
            # In profile the eyes may just cross. Swapped x and y mirror the whole face.
            if abs(down) < 1 or (down * across.conjugate()).imag < -0.25 * abs(down) ** 2:
                raise MaskgenError(
                    "its landmarks do not form a face: give x then y, in pixels, for 68 points in "
                    "dlib's order, or for the image-left eye, the other eye, the nose tip and the "
                    "mouth's left and right corners"
                )
        return cls(None if box is None else box[:4], points)

    @property
    def five_points(self) -> Points | None:
        return None if self.points is None else _five(self.points)

    def frames(self) -> list[Frame]:
        """Return where to look for the face, the likeliest first."""
        frames = []
        if self.points is not None:
            all_68 = len(self.points) == 68
            frames.append(
                Frame.of(self.points if all_68 else face_from_five(self.points).landmarks)
            )
        if self.box is not None:
            low, high = self.box.reshape(2, 2) @ (1, 1j)
            width, height = (high - low).real, (high - low).imag
            # A tall box takes in the forehead.
            centre = complex(low + high) / 2 + 0.3j * max(height - width, 0)
            size = complex(np.sqrt(width * height))
            frames += [Frame(centre, size * 0.95), Frame(centre, size * 0.6)]
        return frames

    def agrees(self, fit: Fit) -> bool:
        """Tell whether a fit is of a face, and of this one."""
        if fit.confidence < (SURE if self.points is None else PLAUSIBLE):  # a box says little
            return False
        if (five := self.five_points) is not None:
            gaps = np.linalg.norm(five - five_points(fit.landmarks), axis=1)
            return bool(gaps.mean() < _AGREED * fit.frame.size)
        box = self.frames()[0]
        return box.overlaps(fit.frame) and 0.55 < box.size / fit.frame.size < _LOOSEST_BOX

    def fit(self, pyramid: Pyramid) -> Fit | None:
        """Fit the face that is annotated, if one lies there."""
        fits = []
        for frame in self.frames():
            if self.agrees(fit := refine(pyramid, frame, any_roll=self.points is None)):
                fits.append(fit)
                if fit.confidence > 0.9:
                    break
        return max(fits, key=lambda fit: fit.confidence, default=None)

    def complete(self, pyramid: Pyramid, found_by: str = "given") -> Face | None:
        """Return the face with all that was given of box and 68 points, and the rest fitted."""
        if (fit := self.fit(pyramid)) is None:
            return None
        known: dict[str, Any] = {} if self.box is None else {"box": tuple(self.box)}
        if self.points is not None and len(self.points) == 68:
            known["landmarks"] = self.points[:, :2]
            if self.points.shape[1] == 3 and np.ptp(depth := self.points[:, 2]):
                depth = depth - depth[17:].mean()  # tools differ in its zero and its direction
                known["depth"] = depth if depth @ fit.depth > 0 else -depth
        return replace(polish(pyramid, fit).face(found_by), **known)


def _numbers(value: Any, name: str) -> Points | None:
    if value is None:
        return None
    try:
        numbers = np.array(value, float).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        raise MaskgenError(f"a face's {name} must be numbers: {error}") from error
    if not (np.abs(numbers) < 1e7).all():
        raise MaskgenError(f"a face's {name} must be finite pixel positions")
    return numbers if numbers.size else None


def _five(points: Points) -> Points:
    return points if len(points) == 5 else five_points(points[:, :2])


def fit_given(image: Image, fields: dict[str, Any]) -> Face | None:
    """Complete the face of a `box`, `landmarks` or both. Return None if no face lies there."""
    return Annotation.from_dict(fields).complete(Pyramid(image))
