"""The split into training and held-out faces, and the pictures that the network sees."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from maskgen.errors import MaskgenError
from maskgen.images import Image
from maskgen.masking.augment import RandomMask
from maskgen.recognition.settings import TrainSettings
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.distort import distort

Key = tuple[int, int | None, int]
"""A crop's number, the epoch and the view. With no epoch, view 0 is clean and view 1 is masked."""
Numbers = NDArray[np.int64]


def split(
    people: NDArray[np.integer], photos: NDArray[np.uint64], share: float, seed: int
) -> tuple[Numbers, Numbers]:
    """Return the training and the held-out crops, with `share` of each person's photos held out.

    `photos` holds a hash for each crop. Crops of one photo stay on one side, the order of the
    crops plays no part, and each person keeps a photo to train on.
    """
    offset, factor = np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64)
    shuffled = (photos ^ offset) * (factor | np.uint64(1))  # one to one, modulo 2**64
    order = np.lexsort((shuffled, people))
    new_person = np.r_[True, people[order][1:] != people[order][:-1]]
    new_photo = new_person | np.r_[True, shuffled[order][1:] != shuffled[order][:-1]]
    person, photo = np.cumsum(new_person) - 1, np.cumsum(new_photo) - 1
    counts = np.bincount(person[new_photo])
    quota = np.minimum(np.floor(counts * share + 0.5), counts - 1)
    held = photo - photo[new_person][person] < quota[person]
    return np.sort(order[~held]), np.sort(order[held])


class Samples(Dataset[Any]):
    """Faces with their targets. A picture depends on its key and the seed, and on nothing else."""

    def __init__(self, crops: Crops, settings: TrainSettings, targets: Path | None = None) -> None:
        self.crops, self.settings, self.targets = crops, settings, targets
        if targets is None and len(crops.people) < 2:
            raise MaskgenError(
                f"training needs two people or more, and the images show {len(crops.people)}: give "
                "a folder per person, or --person for names that hold the person, or --teacher"
            )
        people = np.zeros(len(crops), np.int32) if targets else crops.records["person"]
        known = np.flatnonzero(people >= 0)
        sides = split(people[known], crops.records["photo"][known], settings.holdout, settings.seed)
        self.train, self.held_out = (known[side] for side in sides)
        self.conditions = ("clean", "masked") if crops.has_landmarks else ("clean",)
        self.sometimes = RandomMask(settings.mask_probability, settings.mask)
        self.always = RandomMask(1, settings.mask)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_targets"}

    def __len__(self) -> int:
        return len(self.crops)

    @cached_property
    def _targets(self) -> NDArray[np.float16]:
        assert self.targets
        return np.load(self.targets, mmap_mode="r")

    def __getitem__(self, key: Key) -> tuple[Image, int | NDArray[np.float32]]:
        index, epoch, view = key
        record, pixels = self.crops.records[index], self.crops.pixels(index)
        turn = 0 if epoch is None else epoch + 1
        rng = np.random.default_rng([self.settings.seed, int(record["photo"]), turn, view])
        if epoch is not None:
            if self.settings.mask_probability:
                pixels = self.sometimes(pixels, self.crops.face(index), rng)
            if self.settings.mirror and rng.random() < 0.5:
                pixels = np.ascontiguousarray(pixels[:, ::-1])
            if self.settings.distort:
                pixels = distort(pixels, rng)
        elif view:
            pixels = self.always(pixels, self.crops.face(index), rng)
        if self.targets is None:
            return pixels, int(record["person"])
        return pixels, self._targets[index].astype(np.float32)
