"""Turn a photographed head further, up to full profile, where the teacher cannot label it."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from face_finder.mesh import MeanMesh

_COARSE = 4  # the depth around the face is worked out on every fourth pixel


def _depth_map(mesh: np.ndarray, triangles: np.ndarray, side: int) -> np.ndarray:
    """Return each pixel's depth, for a head that faces the image's right."""
    corners = mesh[triangles]
    depths = corners[..., 2].mean(axis=1)
    polygons = np.rint(corners[..., :2] * 16).astype(np.int32)
    depth = np.full((side, side), np.nan, np.float32)
    for number in np.argsort(-depths):
        cv2.fillConvexPoly(depth, polygons[number], float(depths[number]), cv2.LINE_8, 4)
    outside = np.isnan(depth)
    coarse = depth[::_COARSE, ::_COARSE]
    nearest = distance_transform_edt(np.isnan(coarse), return_distances=False, return_indices=True)
    around = cv2.GaussianBlur(coarse[tuple(nearest)], (0, 0), 2)
    depth = np.where(outside, cv2.resize(around, (side, side)), depth)
    return cv2.GaussianBlur(depth, (0, 0), side / 110)


def turn(
    photo: np.ndarray, mesh: np.ndarray, mean: MeanMesh, degrees: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Turn an upright head in a square photo to the image's right. Return the photo and mesh."""
    side = len(photo)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turned = mesh @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    shift = side * rng.uniform(0.78, 0.92) - turned[:, 0].max()
    turned[:, 0] += shift
    columns = np.arange(side, dtype=np.float32)
    # Each row is seen from the near side: what falls left of an earlier pixel is hidden by it.
    moved = columns * cos - _depth_map(mesh, mean.triangles, side) * sin + shift
    reach = np.maximum.accumulate(moved, axis=1) + columns * 1e-4
    sources = np.array([np.interp(columns, row, columns) for row in reach], np.float32)
    sources -= np.maximum(reach[:, :1] - columns, 0) * 0.6
    # Past the photo's far edge, the background goes back and forth short of the face.
    room = max(side - 3 - mesh[:, 0].max(), 1)
    beyond = np.maximum(columns - reach[:, -1:], 0) / 2
    sources -= room - np.abs(beyond % (2 * room) - room)
    rows = np.repeat(columns[:, None], side, axis=1)
    sources = sources.astype(np.float32)
    return cv2.remap(photo, sources, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT), turned
