"""Fit a mask's shell to a head, and find which point of it each part of the photo shows."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import NoFaceError
from maskgen.images import Plane
from maskgen.masking.choice import Draw
from maskgen.masking.natural.head import MEAN_HEAD, Head
from maskgen.masking.warp import OUTSIDE, Canvas, Nodes, as_pairs
from maskgen.templates.fabric import size_of
from maskgen.templates.shells import COLUMNS, LOWERED, RECTANGLE, ROWS, Field, Shell

# The landmarks that fabric rests on, or must keep clear of.
_RESTS = np.r_[0:17, 27:31, 31, 35, 36, 40, 41, 45, 46, 47, 51, 57]
# For a small canvas and a large one: the nodes along it, and the samples along a cell of the grid.
_DETAIL = (27, 1), (44, 2)
_GRAZING = np.pad(np.full((ROWS - 2, COLUMNS - 2), 0.35, np.float32), 1, constant_values=2)

# How far the top edge may move, in eye distances, and still be worn in that way.
_PLAY = {"correct": 0.24, "below-nose": 0.08, "chin": 0.04}

_SIDE = np.linspace(-1, 1, 9)
_FROM_TOP = np.array([1, 0.55, 0.12, 0, 0, 0, 0])[:, None]
_FROM_NOSE = np.array([0, 0.5, 1, 1, 0.8, 0.3, 0])[:, None]
_MIDDLE = np.array([0, 0.1, 0.45, 0.9, 1, 0.9, 0.45, 0.1, 0])


def _move(x: object = 0, y: object = 0, z: object = 0) -> NDArray[np.float64]:
    return np.stack([np.broadcast_to(np.array(part), (7, 9)) for part in (x, y, z)], -1).ravel()


_EDGE = (1 - _MIDDLE) * np.abs(_SIDE)
_CHIN = np.array([0, 0, 0, 0.2, 0.7, 1, 1])[:, None]
# How the net moves for each of: a lower top edge, a larger size, a tilt, room for the nose, and
# the ways in which one mask of a shape differs from the next.
_MOVES = np.array([
    _move(0, _FROM_TOP**0.55 * (0.55 + 0.45 * _MIDDLE), -0.8 * _FROM_TOP * _MIDDLE**3),
    _move(0.8 * _EDGE * _SIDE, np.linspace(-0.4, 0.6, 7)[:, None] * (_EDGE + np.eye(7)[:, 6:]),
          2 * _EDGE - _FROM_NOSE * _MIDDLE),
    _move(0, _SIDE * np.linspace(1, 0.2, 7)[:, None]),
    _move(z=-np.array([0.3, 0.9, 1, 0.8, 0.5, 0.2, 0])[:, None] * _MIDDLE),
    _move(y=-0.06 * _FROM_TOP * (1 - _MIDDLE**6)),
    _move(y=0.06 * _EDGE),
    _move(y=0.06 * _CHIN * _MIDDLE**5),
    _move(0.06 * _FROM_NOSE * _MIDDLE),
    _move(0.06 * _CHIN * _MIDDLE),
    _move(z=-0.05 * np.array([0, 0, 0, 1, 1, 0, 0])[:, None] * _MIDDLE),
    _move(y=0.06 * np.array([0, 0, 0.4, 1, 1, 0.2, 0])[:, None] * _MIDDLE),
])  # fmt: skip
# Worn fabric hangs below the chin and reaches the jaw, and the straps pull its corners to points.
_HANG = _move(_SIDE * (0.03 + 0.05 * _CHIN), 0.1 * _CHIN * (0.5 + 0.5 * _MIDDLE)).reshape(7, 9, 3)
_PULL = np.array([1, 0.3, -0.1, -0.2, 0, 0.45, 1])[:, None] * np.abs(_SIDE) ** 5
_TAUT = _FROM_TOP * (0.035 - 0.08 * np.abs(_SIDE) ** 1.5) - 0.03 * _PULL
_CORNERS = _move(0.07 * _SIDE * (_PULL * (1 - _CHIN) + 0.3), _TAUT, 0.17 * _PULL).reshape(7, 9, 3)
# How far each point of a soft net may stray by itself, which dents the shell and bends its pleats.
_SLACK = _move(
    0.018, 0.012 + 0.03 * _FROM_NOSE * (1 - _EDGE), 0.015 + 0.04 * _FROM_NOSE * (1 - _EDGE)
)

QUIRKS = len(_MOVES) - 4 + len(_SLACK)
"""How many random numbers `Surface.fit` takes."""


@cache
def _worn(shell: Shell, wear: str) -> tuple[NDArray[np.float64], ...]:
    """Return the net, how far it may stray, and the weights by which it follows the landmarks."""
    net = shell.net if wear == "correct" else LOWERED[wear] + 0.2 * (shell.net - RECTANGLE)
    pulled = _HANG * (1.9 if wear == "chin" else 1) + _CORNERS * (1 - shell.stiffness)
    points, rests = (net + pulled).reshape(-1, 3), MEAN_HEAD[_RESTS]

    def likeness(of: NDArray[np.floating]) -> NDArray[np.float64]:
        gaps = np.linalg.norm((of[:, None] - rests) * (1, 1, 0.6), axis=2)
        return np.exp(-gaps / (0.9 + shell.stiffness))

    slack = (0.03 + 0.2 * shell.stiffness) * np.eye(len(rests))
    follow = np.zeros((len(MEAN_HEAD), len(points)))
    follow[_RESTS] = (likeness(points) @ np.linalg.inv(likeness(rests) + slack)).T
    return points.ravel(), _SLACK * (1 - 0.6 * shell.stiffness), follow


class Surface(NamedTuple):
    """A shell on a face. Each array has a value for each point of the grid."""

    points: Plane
    """In the photo."""
    facing: Field
    """The x and y of the outward normal, with the head upright."""
    seen: Field
    """The cosine between that normal and the way to the camera."""
    newton: tuple[Plane, Plane]
    """a and b, where a small step z in the photo is a z + b conj(z) on the grid."""
    far_first: int
    """The step that goes through the columns from the far side to the near one."""

    @classmethod
    def fit(cls, shell: Shell, head: Head, draw: Draw, quirks: NDArray[np.float64]) -> "Surface":
        """`quirks` are numbers from -1 to 1, which make this mask unlike the next."""
        net, slack, follow = _worn(shell, draw.wear)
        drop = draw.top_shift - draw.mask_shift + 0.04 if draw.wear == "correct" else draw.top_shift
        drop = min(max(drop, -_PLAY[draw.wear]), _PLAY[draw.wear])
        # In profile a fitted nose often falls short of the real one.
        amounts = [drop, draw.size - 1, draw.tilt, 0.1 * head.turn**2]
        net = net + np.dot(amounts + quirks[len(slack) :].tolist(), _MOVES)
        net += quirks[: len(slack)] * slack
        net = head.upright.dot(net.reshape(-1, 3).T)
        scale = head.down * -1j * head.unit
        net[:2] += (head.departures / scale).view(float).reshape(-1, 2).T.dot(follow)
        grids = shell.evaluate(net.T)
        # Across and down, x y z x y: so that a cross product is of two slices.
        steps = grids.take((0, 1, 2, 0, 1), 0)
        normals = steps[1:4, 2] * steps[2:, 1] - steps[2:, 2] * steps[1:4, 1]
        squares = normals * normals
        normals /= np.sqrt(squares[0] + squares[1] + squares[2] + 1e-18)
        flat = np.empty((3, ROWS, COLUMNS), np.complex64)
        flat.real, flat.imag = grids[0], grids[1]
        # A step s on the grid is (p s + q conj(s)) / 2 in the photo. At the silhouette that has no
        # inverse, since q is as large as p, so q is held back.
        across, down = flat[1] * scale, flat[2] * (1j * scale)
        p, q = across - down, across + down
        size, other = np.abs(p), np.abs(q)
        held = np.minimum(0.8 * size, other)
        inverse = 2 / (size * size - held * held + 1e-9)
        return cls(
            flat[0] * scale + head.origin,
            cv2.merge([normals[0], normals[1]]),
            -normals[2],
            (p.conj() * inverse, q * (inverse * held / (-1e-9 - other))),
            -1 if head.turn > 0 else 1,
        )

    def outline(self, dents: NDArray[np.float64]) -> Plane:
        """Return the convex hull of what faces the camera, drawn in at each corner by a share."""
        seen = self.points[(self.seen > -0.25) & (self.seen < _GRAZING)]
        hull = cv2.convexHull(as_pairs(seen if len(seen) else self.points.ravel()))
        corners = hull.view(np.complex64)[: len(dents), 0, 0]
        inward = self.points.item(ROWS // 2, COLUMNS // 2 + 4 * self.far_first) - corners
        return corners + inward * np.maximum(dents[: len(corners)], 0)

    def sources(self, canvas: Canvas, width: int) -> tuple[Nodes, Plane]:
        """Return nodes over the canvas, and the texel that each shows in fabric of this width.

        Samples of the visible fabric are dropped on the nodes, the nearest last. Each node takes
        the closest, and corrects it by one Newton step, which also runs on past the edge.
        """
        count, fine = _DETAIL[canvas.height > 150]
        nodes, facing = canvas.nodes(count), self.seen
        points = (self.points - nodes.first) * (1 / nodes.step)
        if fine > 1:
            points = cv2.resize(as_pairs(points), None, fx=fine, fy=fine).view(np.complex64)
            facing = cv2.resize(facing, None, fx=fine, fy=fine)
        order, places, cells = _samples(self.far_first, fine)
        order = order[facing.take(order) > -0.02]
        rows, columns = nodes.grid.shape
        # Those beyond the canvas land on a frame around it.
        x, y = as_pairs(points.take(order) + (1.5 + 1.5j)).astype(np.intp).T
        taken = np.full((rows + 2, columns + 2), -1)
        taken.put(np.ravel_multi_index((y, x), taken.shape, "clip"), order)
        taken = taken[1:-1, 1:-1]
        empty = taken < 0
        if not len(found := taken[~empty]):
            raise NoFaceError(OUTSIDE)
        _, closest = cv2.distanceTransformWithLabels(
            empty.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        taken = found.take(closest - 1)
        gap, cell = (nodes.grid - points.take(taken)) * nodes.step, cells.take(taken)
        a, b = self.newton
        place = places.take(taken) + a.take(cell) * gap + b.take(cell) * gap.conj()
        place.real *= width / COLUMNS
        place.imag *= size_of(width)[1] / ROWS
        # A sample of the far side may fall between those of the near one, and would make a blot.
        return nodes, cv2.medianBlur(as_pairs(place - (0.5 + 0.5j)), 3).view(np.complex64)[..., 0]


@cache
def _samples(far_first: int, fine: int) -> tuple[NDArray[np.intp], Plane, NDArray[np.intp]]:
    """Return the order in which to drop the fine samples, and each one's place and grid point."""
    rows, columns = np.indices((ROWS * fine, COLUMNS * fine))
    inner = np.s_[fine * 3 // 2 : -(fine * 3 // 2)]
    order = (rows * COLUMNS * fine + columns)[inner, inner][::-1, ::far_first].T.ravel()
    places = (columns + 1j * rows + (0.5 + 0.5j)) / fine
    return order, places.astype(np.complex64), rows // fine * COLUMNS + columns // fine
