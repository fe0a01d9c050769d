"""A teacher that runs beside the student, on the bare face behind each picture that it sees."""

import math
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS, arcface_points, similarity
from maskgen.models.cbam.architecture import SIZE
from maskgen.models.cbam.checkpoint_file import cell_centres
from maskgen.models.cbam.inference import as_batch, half_precision
from maskgen.models.device import memory_format
from maskgen.models.embedder import Embedder
from maskgen.recognition.settings import TrainSettings
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.distil.blend import blend

STAGES = (1, 2, 3)
"""The student's stages that learn the teacher's inner maps."""
_MEASURED, _BATCH = 2048, 64  # the faces that give the means and the spreads
_HIDDEN = 0.1  # the weight of a cell under a mask
_MIDDLE, _REACH = (56, 62), 24  # of the bell, in an aligned face, within which cells count most


class LiveTeacher:
    """Turns batches of `Samples` into the student's faces and all its targets, on one device."""

    def __init__(
        self, model: Embedder, settings: TrainSettings, crops: Crops, device: torch.device
    ) -> None:
        self.model, self.settings, self.device = model, settings, device
        self.generator, self.layout = torch.Generator(device), memory_format(device)
        self.dtype = half_precision(device) if settings.mixed_precision else None
        if self.dtype and device.type == "cuda":
            self.dtype = torch.float16  # finer than bf16, and there are no gradients to overflow
        points = arcface_points(model.size) if model.points is None else model.points
        self.to_teacher = similarity(ARCFACE_POINTS, points)
        frame = _apply(similarity(points, ARCFACE_POINTS), *map(np.arange, model.size))
        self.frame = self._grid(frame, (SIZE, SIZE))

        chosen = np.random.default_rng(0).permutation(len(crops))[:_MEASURED]
        self.grids: list[tuple[int, Tensor, Tensor]] = []
        embeddings, moments = [], []
        for start in range(0, len(chosen), _BATCH):
            pixels = np.stack([crops.pixels(index) for index in chosen[start : start + _BATCH]])
            vectors, *maps = self._run(as_batch(torch.from_numpy(pixels), device).float())
            if settings.inner_maps and not self.grids:
                self.grids = [self._match(stage, maps) for stage in STAGES]
            embeddings.append(vectors)
            moments.append([torch.stack([m, m * m]).mean((1, 3, 4)) for m in self._placed(maps)])
        self.mean = torch.cat(embeddings).mean(0)
        if not self.mean.isfinite().all():
            raise MaskgenError(f"the teacher {model.name} gives embeddings with NaN: try --fp32")
        totals = [torch.stack(each).mean(0)[..., None, None] for each in zip(*moments, strict=True)]
        self.scales = [(mean, (square - mean**2 + 1e-6).rsqrt()) for mean, square in totals]
        self.channels = [len(mean) for mean, _ in self.scales]

    def _grid(self, places: np.ndarray, size: tuple[int, ...]) -> Tensor:
        """Turn pixels of a picture of this width and height into what `grid_sample` takes."""
        return torch.tensor(places * 2 / np.subtract(size, 1) - 1).float().to(self.device)

    def _match(self, stage: int, maps: list[Tensor]) -> tuple[int, Tensor, Tensor]:
        """Choose the map whose cells are most like a stage's in size. Find them, and weigh them."""
        if not maps:
            raise MaskgenError(
                f"the teacher {self.model.name} shows no residual blocks: drop --inner-maps"
            )
        columns, rows = cell_centres(self.settings.architecture, stage)
        places = _apply(self.to_teacher, columns, rows)
        pitch = np.ptp(places[0, :, 0]) / (len(columns) - 1)
        strides = [self.model.size[0] / each.shape[3] for each in maps]
        best = min(range(len(maps)), key=lambda n: abs(math.log(strides[n] / pitch)))
        grid = self._grid(places / strides[best], maps[best].shape[:1:-1])
        squares = (columns - _MIDDLE[0]) ** 2 + (rows[:, None] - _MIDDLE[1]) ** 2
        bell = grid.new_tensor(np.exp(-squares / (2 * _REACH**2)))
        return best, grid, bell / bell.mean() * (grid.abs().amax(2) <= 1.05)

    def _placed(self, maps: list[Tensor]) -> list[Tensor]:
        return [_sample(maps[number].float(), grid) for number, grid, _ in self.grids]

    @torch.no_grad()
    def _run(self, bare: Tensor) -> list[Tensor]:
        """Return the unit embeddings of aligned crops, followed by any inner maps."""
        faces = _sample(bare, self.frame).contiguous(memory_format=self.layout)
        if self.model.layers is None:
            pixels = faces.round().byte().permute(0, 2, 3, 1).cpu().numpy()
            outputs = [torch.from_numpy(self.model(pixels)).to(self.device)]
        else:
            with torch.autocast(self.device.type, self.dtype) if self.dtype else nullcontext():
                outputs = self.model.layers(faces)
        return [functional.normalize(outputs[0].flatten(1).float()), *outputs[1:]]

    @torch.no_grad()
    def __call__(
        self, stack: Tensor, points: Tensor, seed: int | None = None, progress: float = 0
    ) -> list[Tensor]:
        """Return the faces, their embeddings, and for each stage a map and its cells' weights.

        Faces are blended only if there is a `seed`. The maps count for less as `progress` nears 1.
        """
        stack, settings = stack.float(), self.settings
        if seed is not None and settings.blend:
            stack = blend(stack, points, settings.blend, self.generator.manual_seed(seed))
        seen, bare, opacity = stack.split(3, 1)
        vectors, *maps = self._run(bare)
        lesson = [seen.contiguous(memory_format=self.layout), vectors - self.mean]
        hidden = functional.avg_pool2d(opacity / 255, 9, 1, 4, count_include_pad=False)
        hidden = _sample(hidden, self.frame)
        for placed, (mean, scale), (_, grid, bell) in zip(
            self._placed(maps), self.scales, self.grids, strict=True
        ):
            weights = (1 - (1 - _HIDDEN) * _sample(hidden, grid)) * bell
            lesson += [(placed - mean) * scale, weights * (settings.inner_maps * (1 - progress))]
        return lesson


def _apply(matrix: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return (rows, columns, 2): where a (2, 3) matrix takes each point of a grid."""
    return np.stack(np.meshgrid(columns, rows), 2) @ matrix[:, :2].T + matrix[:, 2]


def _sample(maps: Tensor, grid: Tensor) -> Tensor:
    places = grid.expand(len(maps), -1, -1, -1)
    return functional.grid_sample(maps, places, padding_mode="border", align_corners=True)
