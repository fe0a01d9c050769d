"""The one type between every detector and all that follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.faces.landmarks import five_points
from maskgen.images import Points

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""


@dataclass(frozen=True, eq=False)
class Detection:
    """A detector's finding, before the 68 points are fitted."""

    box: Box
    """Upright and shaped like a HOG box: square, from the brows to the chin."""
    score: float
    five_points: Points | None = None
    roll: float = 0
    """Degrees by which the picture turns anticlockwise, about the box, to set the face upright."""


@dataclass(frozen=True, eq=False)
class Face:
    """Where one face lies. Find it once, and draw on it any number of times.

    Attributes:
        box: left, top, right and bottom.
        landmarks: (68, 2), in dlib's order. Kept to a hundredth of a pixel, so that a stored face
            draws the same bytes as a fresh one.
        found_by: "hog", "hog-rolled", "hog-weak", "mtcnn", "aligned", "five-points" or "centre".

    >>> from maskgen import find_face, read_image, sample_portrait
    >>> face = find_face(read_image(sample_portrait()))
    >>> Face.from_dict(face.to_dict()).five_points.shape
    (5, 2)
    """

    box: Box
    landmarks: Points
    found_by: str = "given"

    def __post_init__(self) -> None:
        try:
            landmarks = np.array(self.landmarks, float).round(2)
            box = tuple(round(float(side), 2) for side in self.box)
        except (TypeError, ValueError, OverflowError) as error:
            raise MaskgenError(f"a face's box and landmarks must be numbers: {error}") from error
        if landmarks.shape != (68, 2) or len(box) != 4:
            raise MaskgenError(
                f"a face has a box of 4 numbers and landmarks of shape (68, 2), not {len(box)} "
                f"and {landmarks.shape}"
            )
        if not np.abs(landmarks).max() + sum(map(abs, box)) < 1e7:
            raise MaskgenError("a face's box and landmarks must be finite pixel positions")
        landmarks.flags.writeable = False
        object.__setattr__(self, "landmarks", landmarks)
        object.__setattr__(self, "box", box)

    @property
    def five_points(self) -> Points:
        """(5, 2): the image-left eye, the other eye, the nose tip and the mouth's corners."""
        return five_points(self.landmarks)

    def transformed(self, matrix: Points) -> "Face":
        """Return this face in a picture that was turned, scaled and moved by a (2, 3) matrix."""
        linear, shift = matrix[:, :2], matrix[:, 2]
        corners = np.reshape(self.box, (2, 2))
        centre = linear @ corners.mean(axis=0) + shift
        half = (corners[1] - corners[0]) / 2 * np.hypot(*linear[:, 0])
        box = tuple(np.append(centre - half, centre + half))
        return Face(box, self.landmarks @ linear.T + shift, self.found_by)

    def to_dict(self) -> dict[str, Any]:
        """Return the face as it stands in a manifest row."""
        return {
            "box": list(self.box),
            "landmarks": self.landmarks.tolist(),
            "found_by": self.found_by,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Face":
        """Read one entry of a manifest row's `faces`."""
        if not isinstance(fields, dict) or not {"box", "landmarks"} <= fields.keys():
            raise MaskgenError("a stored face needs a box and landmarks")
        return cls(fields["box"], fields["landmarks"], str(fields.get("found_by", "given")))
