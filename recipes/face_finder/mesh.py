"""The teacher: MediaPipe's face mesh, which gives 468 points with depth."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

SIDE = 192
_MARGIN = 1.5  # the mesh expects a crop this many times the face's extent
FOREHEAD, CHIN, LEFT_EYE, RIGHT_EYE = 10, 152, 33, 263


@dataclass(frozen=True)
class MeanMesh:
    """The mean 3D face: x to the image's right, y down and z away from the camera."""

    vertices: np.ndarray
    triangles: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "MeanMesh":
        rows = [line.split() for line in path.read_text().splitlines() if line]
        vertices = np.array([row[1:] for row in rows if row[0] == "v"], float) * (1, -1, -1)
        corners = [[int(word.split("/")[0]) for word in row[1:]] for row in rows if row[0] == "f"]
        return cls(vertices, np.array(corners) - 1)

    @cached_property
    def mirror(self) -> np.ndarray:
        """Each vertex's counterpart on the other side."""
        gaps = self.vertices[:, None] * (-1, 1, 1) - self.vertices
        return np.linalg.norm(gaps, axis=2).argmin(axis=1)

    def yaw(self, mesh: np.ndarray) -> float:
        """Degrees by which a face has turned to the image's right."""
        left = self.vertices[:, 0] < -1
        across = (mesh[self.mirror[left]] - mesh[left]).mean(axis=0)
        down = mesh[CHIN, :2] - mesh[FOREHEAD, :2]
        flat = (across[0] * down[1] - across[1] * down[0]) / np.linalg.norm(down)
        return float(np.degrees(np.arctan2(across[2], flat)))


class Teacher:
    def __init__(self, model: Path, mean: MeanMesh) -> None:
        self.mean = mean
        self._network = Interpreter(str(model), num_threads=1)
        self._network.allocate_tensors()
        self._input = self._network.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._network.get_output_details()]

    def _run(
        self, photo: np.ndarray, centre: complex, axis: complex, mirrored: bool
    ) -> tuple[np.ndarray, float]:
        """Fit the mesh in the square about `centre` whose top edge is `axis`."""
        down = axis / SIDE * 1j
        across = axis / SIDE * (-1 if mirrored else 1)
        corner = centre - (across + down) * (SIDE - 1) / 2
        back = np.array([across, down, corner]).view(float).reshape(3, 2).T.copy()
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(photo, back, (SIDE, SIDE), None, flags, cv2.BORDER_REPLICATE)
        self._network.set_tensor(self._input, crop[None].astype(np.float32) / 255)
        self._network.invoke()
        mesh, logit = map(self._network.get_tensor, self._outputs)
        mesh = mesh.reshape(468, 3).astype(float)
        mesh[:, :2] = (mesh[:, :2] - 0.5) @ back[:, :2].T + back[:, 2]
        mesh[:, 2] *= abs(across)
        return mesh[self.mean.mirror] if mirrored else mesh, float(logit.item())

    def label(
        self, photo: np.ndarray, centre: complex, axis: complex
    ) -> tuple[np.ndarray, float, float]:
        """Return the mesh, the teacher's logit, and its disagreement with its mirror image.

        Each run is on the crop that the last one gave. The disagreement is in face heights.
        """
        runs = []
        for number in range(4):
            mesh, logit = self._run(photo, centre, axis, mirrored=number % 2 == 1)
            runs.append((mesh, logit))
            flat = mesh[:, 0] + 1j * mesh[:, 1]
            turn = flat[RIGHT_EYE] - flat[LEFT_EYE] - 0.5j * (flat[CHIN] - flat[FOREHEAD])
            turn /= abs(turn)
            upright = (flat / turn).view(float).reshape(-1, 2)
            low, high = upright.min(axis=0), upright.max(axis=0)
            centre, axis = complex(*(low + high) / 2) * turn, turn * (high - low).max() * _MARGIN
        (first, one), (second, other) = runs[-2:]
        gap = np.linalg.norm((first - second)[:, :2], axis=1).mean() / abs(axis) * _MARGIN
        return (first + second) / 2, min(one, other), float(gap)
