"""The split into training and held-out faces, and the pictures that the network sees."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from maskgen.errors import MaskgenError, NoFaceError
from maskgen.faces.align import warp
from maskgen.faces.landmarks import MIRROR
from maskgen.images import Image
from maskgen.masking.masker import Masker
from maskgen.models.cbam.architecture import SIZE
from maskgen.recognition.settings import TrainSettings
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.distort import random_move, relight
from maskgen.settings import LOOKS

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
    """Faces with their targets. A picture depends on its key and the seed, and on nothing else.

    For a live teacher, a picture also holds the bare face and the mask's opacity, as four more
    channels, and its target is its landmarks.
    """

    def __init__(self, crops: Crops, settings: TrainSettings, targets: Path | None = None) -> None:
        self.crops, self.settings, self.targets = crops, settings, targets
        if not settings.teacher and len(crops.people) < 2:
            raise MaskgenError(
                f"training needs two people or more, and the images show {len(crops.people)}: give "
                "a folder per person, or --person for names that hold the person, or --teacher"
            )
        people = np.zeros(len(crops), np.int32) if settings.teacher else crops.records["person"]
        known = np.flatnonzero(people >= 0)
        sides = split(people[known], crops.records["photo"][known], settings.holdout, settings.seed)
        self.train, self.held_out = (known[side] for side in sides)
        self.conditions = ("clean", "masked") if crops.has_landmarks else ("clean",)
        others = [look for look in LOOKS if settings.both_looks and look != settings.mask.look]
        self.maskers = [
            Masker(replace(settings.mask, look=k)) for k in [settings.mask.look, *others]
        ]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_targets"}

    def __len__(self) -> int:
        return len(self.crops)

    @cached_property
    def _targets(self) -> NDArray[np.float16]:
        assert self.targets
        return np.load(self.targets, mmap_mode="r")

    def __getitem__(self, key: Key) -> tuple[Image, int | NDArray[np.float32]]:
        (index, epoch, view), settings = key, self.settings
        record = self.crops.records[index]
        turn = 0 if epoch is None else epoch + 1
        rng = np.random.default_rng([settings.seed, int(record["photo"]), turn, view])
        bare, seen, opacity = self._masked(index, settings.mask_probability if turn else view, rng)
        pictures, points = [seen], record["landmarks"].astype(float)
        if settings.live_teacher:
            pictures.append(cv2.merge([bare, opacity]))
        if turn and settings.mirror and rng.random() < 0.5:
            pictures = [cv2.flip(picture, 1) for picture in pictures]
            points = points[MIRROR] * (-1, 1) + (SIZE - 1, 0)
        if turn and settings.distort:
            move = random_move(rng)
            pictures = [warp(picture, move, SIZE, cv2.BORDER_REPLICATE) for picture in pictures]
            pictures[0], points = relight(pictures[0], rng), points @ move[:, :2].T + move[:, 2]
        if settings.live_teacher:
            return cv2.merge(pictures), points.astype(np.float32)
        if self.targets is None:
            return pictures[0], int(record["person"])
        return pictures[0], self._targets[index].astype(np.float32)

    def _masked(
        self, index: int, chance: float, rng: np.random.Generator
    ) -> tuple[Image, Image, NDArray[np.uint8]]:
        """Return a crop, a copy that perhaps wears a mask, and that mask's opacity."""
        bare = self.crops.pixels(index)
        pixels, opacity = bare.copy(), np.zeros(bare.shape[:2], np.uint8)
        if chance and (luck := rng.random()) < chance:
            masker = self.maskers[int(luck / chance * len(self.maskers))]
            with suppress(NoFaceError):  # the mask would lie outside the crop
                covered = masker.paint(pixels, self.crops.face(index), masker.choose(rng))
                opacity[covered.box] = covered.opacity
        return bare, pixels, opacity
