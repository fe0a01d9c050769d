"""The 68 points as blends of the mesh's vertices."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator

from face_finder.mesh import CHIN, FOREHEAD, MeanMesh
from maskgen.faces.landmarks import MIRROR

# The image-left half and the middle. Each point is the mean of its vertices.
_BLENDS = {
    0: (127,), 1: (234, 234, 234, 93), 2: (93, 132), 3: (132, 58, 58), 4: (58, 172, 172, 172),
    5: (136, 136, 150), 6: (150, 149, 149), 7: (176, 148), 8: (152,),
    17: (70, 70, 46), 18: (63, 63, 63, 53), 19: (105, 105, 66), 20: (66, 66, 107),
    21: (107, 107, 55), 27: (168,), 28: (6, 197), 29: (195, 195, 5), 30: (4,),
    31: (75, 240), 32: (97, 99), 33: (2,),
    36: (33, 33, 246, 161), 37: (160, 159), 38: (158, 158, 158, 157), 39: (133, 173),
    40: (153,), 41: (144, 144, 144, 145),
    48: (61,), 49: (39, 39, 40), 50: (37,), 51: (0,), 57: (17,), 58: (84,), 59: (181, 181, 91),
    60: (78,), 61: (82,), 62: (13,), 66: (14,), 67: (87,),
}  # fmt: skip
_STEPS = 12


class Blender:
    """Turns a mesh into 68 points with depth. The jaw is the visible outline, as in dlib."""

    def __init__(self, mean: MeanMesh) -> None:
        self._weights = np.zeros((68, 468))
        for point, vertices in _BLENDS.items():
            np.add.at(self._weights[point], list(vertices), 1 / len(vertices))
            self._weights[MIRROR[point]] = self._weights[point][mean.mirror]
        # A jaw point that turns out of sight slides along the cheek, short of nose and lips.
        jaw = (self._weights @ mean.vertices)[:17]
        inner = jaw[:, :2] * (0.42, 1)
        inner[:, 1] -= 0.6 * np.sin(np.linspace(0, np.pi, 17)) * (np.arange(17) != 8)
        along = np.linspace(0, 1, _STEPS)[:, None, None]
        places = jaw[:, :2] * (1 - along) + inner * along
        paths = LinearNDInterpolator(mean.vertices[:, :2], np.eye(468))(places)
        on_jaw = np.isnan(paths[..., :1]) | (along == 0) | (np.arange(17) == 8)[:, None]
        self._paths = np.where(on_jaw, self._weights[:17], paths)

    def __call__(self, mesh: np.ndarray) -> np.ndarray:
        points, paths = self._weights @ mesh, self._paths @ mesh
        down = mesh[CHIN] - mesh[FOREHEAD]
        outward = (paths[..., :2] @ (down[1], -down[0])) * np.sign(np.arange(17) - 8)
        points[:17] = paths[outward.argmax(axis=0), np.arange(17)]
        points[:, 2] -= points[17:, 2].mean()
        return points
