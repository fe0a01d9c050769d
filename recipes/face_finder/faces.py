"""The labelled faces: as photographed, turned further, and under masks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from face_finder.mesh import MeanMesh
from face_finder.points import Blender
from face_finder.turn import turn
from maskgen import Face, Masker, MaskSettings, NoFaceError, read_image

SIDE = 96
RECORD = np.dtype([
    ("pixels", "u1", (SIDE, SIDE, 3)), ("points", "f4", (68, 3)), ("yaw", "f4"), ("masked", "?"),
    ("photo", "i4"),
])  # fmt: skip
Labelled = tuple[int, np.ndarray, np.ndarray, float]
"""The number of the photo, its pixels, the 68 points with depth, and the yaw."""

_MOST_YAW = 47  # beyond it, the teacher's nose stops short of the real one


def trusted(labels: np.lib.npyio.NpzFile) -> np.ndarray:
    """Tell on which photos the teacher was sure and steady."""
    return (labels["logit"] > 2) & (labels["gap"] < 0.022) & (np.abs(labels["yaw"]) < _MOST_YAW)


def _bolder(mesh: np.ndarray, mean: MeanMesh, rng: np.random.Generator) -> np.ndarray:
    """Vary the depth of nose, lips and chin, which the teacher gives much the same to everyone."""
    depth = mesh[:, 2] * rng.uniform(0.95, 1.15)
    height = np.ptp(mesh[:, 1])
    for vertex, reach, most in (4, 1.7, 0.07), (13, 1.7, 0.035), (199, 2.5, 0.04):
        gaps = np.linalg.norm(mean.vertices - mean.vertices[vertex], axis=1)
        depth -= np.exp(-((gaps / reach) ** 2)) * height * rng.uniform(-0.6, 1) * most
    return np.c_[mesh[:, :2], depth]


def taught(photos: list[Path], labels: np.lib.npyio.NpzFile, mean: MeanMesh) -> Iterator[Labelled]:
    """Yield each face that the teacher labelled, and turned copies of those that look aside."""
    blend, rng = Blender(mean), np.random.default_rng(0)
    meshes, yaws = labels["mesh"], labels["yaw"]
    for number in np.flatnonzero(trusted(labels)):
        photo, mesh, yaw = read_image(photos[number]), meshes[number].astype(float), yaws[number]
        yield number, photo, blend(mesh), yaw
        if yaw < 0:
            photo, mesh, yaw = photo[:, ::-1].copy(), mesh[mean.mirror] * (-1, 1, 1), -yaw
            mesh[:, 0] += len(photo) - 1
        for _ in range(int(yaw > 17) + int(yaw > 28) + int(yaw > 35)):
            degrees = rng.triangular(8, *[min(88 - yaw, 52)] * 2)
            turned, moved = turn(photo, _bolder(mesh, mean, rng), mean, degrees, rng)
            yield number, turned, blend(moved), yaw + degrees


class Masks:
    """Draws our masks in many colours, prints, sizes and lights."""

    def __init__(self, prints: list[Path]) -> None:
        base = MaskSettings(face_jitter=0.25, wear="correct=16,below-nose=3,chin=1")
        pale = [name for name in Masker().names if "white" in name or "blue" in name]
        kinds = [base, base, replace(base, templates=pale), replace(base, color="random")]
        kinds += [replace(base, look="paper", alpha=0.9), replace(base, templates=pale, alpha=0.2)]
        self._plain = [Masker(settings) for settings in kinds]
        self._printed = [Masker(replace(base, pattern=path)) for path in prints]

    def draw(self, photo: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        maskers = self._printed if rng.random() < 0.12 else self._plain
        masker = maskers[rng.integers(len(maskers))]
        # Real masks stand off the face, or fall short of the ears.
        flat = points[:, :2].copy()
        flat[:17] = flat[30] + (flat[:17] - flat[30]) * rng.uniform((0.8, 0.92), (1.1, 1.16))
        flat[30:36] += (flat[30] - flat[[2, 14]].mean(axis=0)) * rng.uniform(0, 0.2)
        masked = masker.draw(photo, Face((0, 0, 1, 1), flat), masker.choose(rng))
        if rng.random() < 0.5:  # and the camera flattens their folds, or burns them out
            covered = cv2.GaussianBlur((masked != photo).any(axis=2).astype("f4"), (0, 0), 2)
            covered = np.clip(covered * 4 - 3, 0, 1)[..., None]
            flat_fabric = cv2.medianBlur(masked, 5) * np.float32(rng.uniform(0.7, 1.35))
            masked = np.clip(masked + (flat_fabric - masked) * covered, 0, 255).astype(np.uint8)
        return masked


def write_faces(faces: Iterable[Labelled], masks: Masks, out: Path) -> None:
    """Store each face bare, and two in five under a mask as well."""
    rng = np.random.default_rng(1)
    with out.open("wb") as file:
        for number, photo, points, yaw in faces:
            scale = SIDE / len(photo)
            small = (points + np.array([0.5, 0.5, 0])) * scale - (0.5, 0.5, 0)
            for masked in (False, True)[: 1 + (rng.random() < 0.4)]:
                try:
                    pixels = masks.draw(photo, points, rng) if masked else photo
                except NoFaceError:
                    continue
                pixels = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
                file.write(np.array((pixels, small, yaw, masked, number), RECORD).tobytes())
