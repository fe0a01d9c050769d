"""The faces that one model of the study sees, prepared as the paper does or as `train` does."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from maskgen.images import Image
from maskgen.masking.masker import rng_for
from maskgen.models.cbam.architecture import SIZE, Architecture
from maskgen.models.cbam.checkpoint_file import window
from maskgen.models.crop import crop_row
from maskgen.recognition.settings import Protocol, TrainSettings
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.samples import Samples


def cut_at_eyes(face: Image, eyes: ArrayLike, architecture: Architecture) -> Image:
    """Cut an aligned face below its own eyes, and stretch it over the rows that a network sees."""
    assert architecture.crop is not None
    kept = face[: max(crop_row(eyes, architecture.crop), 1)]
    rows = window(architecture)[0].stop
    return cv2.copyMakeBorder(
        cv2.resize(kept, (SIZE, rows)), 0, SIZE - rows, 0, 0, cv2.BORDER_REPLICATE
    )


class Pictures(Samples):
    """`masked` holds the same faces as `crops`, masked and then aligned, where that is asked for.

    The seed of `settings` fixes the split and the masks, which all models of a study share.
    """

    def __init__(
        self, crops: Crops, masked: Crops | None, settings: TrainSettings, protocol: Protocol
    ) -> None:
        super().__init__(crops, settings)
        self.masked, self.protocol = masked, protocol

    def _masked(
        self, index: int, chance: float, rng: np.random.Generator
    ) -> tuple[Image, Image, NDArray[np.uint8]]:
        """`chance` is 0 or 1. Only the middle result counts: the others serve a teacher."""
        if chance and self.masked:
            crops, seen = self.masked, self.masked.pixels(index)
        else:
            if chance and self.protocol.fixed_masks:
                rng = rng_for(self.settings.seed, int(self.crops.records["photo"][index]))
            crops, seen = self.crops, super()._masked(index, chance, rng)[1]
        if self.protocol.own_eyes and self.settings.architecture.crop is not None:
            seen = cut_at_eyes(seen, crops.face(index).five_points[:2], self.settings.architecture)
        return seen, seen, seen[..., 0]
