"""The one type between every detector and all that follows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces.landmarks import five_points
from maskgen.images import Points

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""


@dataclass(frozen=True, eq=False)
class Face:
    """Where one face lies. Find it once, and draw on it any number of times.

    Attributes:
        box: left, top, right and bottom. The built-in finder gives a square, from brows to chin.
        landmarks: (68, 2), in dlib's order. Kept to a hundredth of a pixel, so that a stored face
            draws the same bytes as a fresh one.
        found_by: the detector ("builtin", "hog" or "mtcnn"), "aligned", "given", or a guess:
            "five-points" or "centre".
        depth: (68,), how far each point lies behind the middle of the face, in pixels.
        confidence: from 0 to 1, that this is a face and that its points are in place.
        wears_mask: whether the face was already masked. These three are None where unknown.

    >>> from maskgen import find_face, read_image, sample_portrait
    >>> face = find_face(read_image(sample_portrait()))
    >>> Face.from_dict(face.to_dict()).five_points.shape
    (5, 2)
    """

    box: Box
    landmarks: Points
    found_by: str = "given"
    depth: Points | None = None
    confidence: float | None = None
    wears_mask: bool | None = None

    def __post_init__(self) -> None:
        try:
            landmarks = np.array(self.landmarks, float).round(2)
            box = tuple(round(float(side), 2) for side in self.box)
            depth = None if self.depth is None else np.array(self.depth, float).round(1) + 0.0
            confidence = None if self.confidence is None else round(float(self.confidence), 3)
        except (TypeError, ValueError, OverflowError) as error:
            raise MaskgenError(f"a face's box and landmarks must be numbers: {error}") from error
        if landmarks.shape != (68, 2) or len(box) != 4:
            raise MaskgenError(
                f"a face has a box of 4 numbers and landmarks of shape (68, 2), not {len(box)} "
                f"and {landmarks.shape}"
            )
        if not np.abs(landmarks).max() + sum(map(abs, box)) < 1e7:
            raise MaskgenError("a face's box and landmarks must be finite pixel positions")
        if depth is not None:
            if depth.shape != (68,) or not np.abs(depth).max() < 1e7:
                raise MaskgenError("a face's depth is one finite number for each of its landmarks")
            depth.flags.writeable = False
        landmarks.flags.writeable = False
        vars(self).update(box=box, landmarks=landmarks, depth=depth, confidence=confidence)

    @property
    def five_points(self) -> Points:
        """(5, 2): the image-left eye, the other eye, the nose tip and the mouth's corners."""
        return five_points(self.landmarks)

    def transformed(self, matrix: Points) -> "Face":
        """Return this face in a picture that was turned, scaled and moved by a (2, 3) `matrix`."""
        linear, shift = matrix[:, :2], matrix[:, 2]
        corners = np.reshape(self.box, (2, 2))
        centre = linear @ corners.mean(axis=0) + shift
        scale = np.hypot(*linear[:, 0])
        half = (corners[1] - corners[0]) / 2 * scale
        box = tuple(np.append(centre - half, centre + half))
        depth = None if self.depth is None else self.depth * scale
        return replace(self, box=box, landmarks=self.landmarks @ linear.T + shift, depth=depth)

    def to_dict(self) -> dict[str, Any]:
        """Return the face as it stands in a manifest row."""
        fields = {
            "box": list(self.box),
            "landmarks": self.landmarks.tolist(),
            "found_by": self.found_by,
            "depth": None if self.depth is None else self.depth.tolist(),
            "confidence": self.confidence,
            "wears_mask": self.wears_mask,
        }
        return {name: value for name, value in fields.items() if value is not None}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Face":
        """Return the face that `fields`, one entry of a manifest row's `faces`, describes."""
        if not isinstance(fields, dict) or not {"box", "landmarks"} <= fields.keys():
            raise MaskgenError("a stored face needs a box and landmarks")
        found_by = str(fields.get("found_by", "given"))
        details = map(fields.get, ("depth", "confidence", "wears_mask"))
        return cls(fields["box"], fields["landmarks"], found_by, *details)
