"""Time RandomMask inside a torch DataLoader, with and without stored faces.

python benchmarks/speed_loader.py DATA [--workers N] [--photos N]
"""

import os
import time
from pathlib import Path

import PIL.Image
import torch
from peer import parser, row
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from maskgen import Face, RandomMask, find_face, read_image


class Photos(Dataset):
    """A usual pipeline: decode, perhaps mask, resize, flip and scale."""

    def __init__(self, samples: list[tuple[Path, Face | None]], p: float | None) -> None:
        steps = [v2.Resize(112), v2.RandomHorizontalFlip(), v2.ToImage()]
        steps += [v2.ToDtype(torch.float32, scale=True)]
        self.samples, self.transform = samples, v2.Compose([RandomMask(p), *steps] if p else steps)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, face = self.samples[index]
        return self.transform(PIL.Image.open(path).convert("RGB"), index, *filter(None, [face]))


def epoch(photos: Photos, workers: int) -> tuple[float, float]:
    """Return the photos a second, and the CPU milliseconds of each. Starting workers counts."""
    start, used = time.perf_counter(), sum(os.times()[:4])
    for _ in DataLoader(photos, batch_size=64, num_workers=workers):
        pass
    seconds = time.perf_counter() - start
    return len(photos) / seconds, 1000 * (sum(os.times()[:4]) - used) / len(photos)


if __name__ == "__main__":
    options = parser(__doc__, peer=False)
    options.add_argument("--workers", type=int, default=2)
    options.add_argument("--photos", type=int, default=4000)
    arguments = options.parse_args()
    paths = sorted((arguments.data / "lfw/images").glob("*/*.jpg"))[: arguments.photos]
    stored = [(path, face) for path in paths if (face := find_face(read_image(path)))]
    plain = [(path, None) for path, _ in stored]
    cases = {"No `RandomMask`": Photos(plain, None)}
    for p in 0.5, 1:
        cases[f"`p={p}`, stored faces"] = Photos(stored, p)
        cases[f"`p={p}`, finding each face"] = Photos(plain, p)
    row("Pipeline", "Photos a second", "CPU ms a photo")
    for name, photos in cases.items():
        rate, cost = max(epoch(photos, arguments.workers) for _ in range(2))
        row(name, f"{rate:.0f}", f"{cost:.2f}")
