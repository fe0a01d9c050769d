"""Mask faces on the fly, as a transform in a training pipeline."""

import sys
import warnings
from typing import Any

import numpy as np
import PIL.Image

from maskgen.errors import MaskgenError, NoFaceError
from maskgen.faces import Face, find_face
from maskgen.images import Image, as_image
from maskgen.masking.masker import Masker, like
from maskgen.settings import FindSettings, MaskSettings, check_choice, check_range


class RandomMask:
    """A picklable transform that puts a random mask on a share of the faces that it is given.

    It takes a `uint8` array of shape (H, W, 3) or (H, W), a PIL image, or a (C, H, W) tensor of
    `uint8` or of floats from 0 to 1. It returns the same kind, and leaves its input unchanged.

    Like torchvision's transforms, it draws from torch's generator once torch is imported. So its
    masks differ between a DataLoader's workers and epochs, and repeat under `torch.manual_seed`
    or a seeded `DataLoader(generator=...)`.

    Args:
        probability: the chance that a picture is masked.
        settings: which masks to draw, and how.
        find: how to find the face, when none is passed.
        seed: gives the transform a generator of its own. A DataLoader's worker mixes in its own
            seed, since every worker starts each epoch with the same copy of the transform.
        no_face: "warn" returns a picture without a face as it is; "raise" raises `NoFaceError`.

    >>> from maskgen import find_face, read_image, sample_portrait
    >>> photo = read_image(sample_portrait())
    >>> RandomMask(probability=1, seed=0)(photo, find_face(photo)).shape
    (512, 512, 3)
    """

    def __init__(
        self,
        probability: float = 0.5,
        settings: MaskSettings | None = None,
        find: FindSettings | None = None,
        seed: int | None = None,
        no_face: str = "warn",
    ) -> None:
        check_range("probability", probability, 0, 1)
        check_choice("no_face", no_face, ("warn", "raise"))
        if seed is not None:
            check_range("seed", seed, 0, 2**64 - 1, whole=True)
        self.probability, self.seed, self.no_face = probability, seed, no_face
        self.settings, self.find = settings or MaskSettings(), find or FindSettings()
        self._own = None if seed is None else np.random.default_rng(seed)
        self._masker = Masker(self.settings)

    def __repr__(self) -> str:
        return f"RandomMask(probability={self.probability}, seed={self.seed})"

    def __call__(
        self, image: Any, face: Face | None = None, rng: np.random.Generator | None = None
    ) -> Any:
        """Return `image`, perhaps with a mask on `face`, or else on the main face.

        `rng` makes every choice of this one call. As the first step of a `Compose`, it also takes
        one `(image, face)` pair.
        """
        if face is None and isinstance(image, tuple) and len(image) == 2:
            image, face = image
        if not isinstance(face, Face | None):
            raise MaskgenError(f"RandomMask takes an image and a Face, not a {type(face).__name__}")
        rng = rng or self._generator()
        picture = _picture(image)
        pixels = as_image(picture)
        if rng.random() >= self.probability:
            return image
        try:
            if (face := face or find_face(pixels, self.find)) is None:
                raise NoFaceError("RandomMask found no face")
            masked = like(picture, self._masker.draw(pixels, face, self._masker.choose(rng)))
        except NoFaceError as error:
            if self.no_face == "raise":
                raise
            warnings.warn(f"{error}, so a picture was left unmasked", stacklevel=2)
            return image
        return _as_tensor(image, picture, masked) if _is_tensor(image) else masked

    def _generator(self) -> np.random.Generator:
        torch = sys.modules.get("torch")
        if self._own is not None:
            worker = torch and torch.utils.data.get_worker_info()
            own = int(self._own.integers(2**63))
            return np.random.default_rng([own, worker.seed] if worker else own)
        return np.random.default_rng(int(torch.randint(2**62, (), device="cpu")) if torch else None)


def _is_tensor(image: Any) -> bool:
    return isinstance(image, getattr(sys.modules.get("torch"), "Tensor", ()))


def _picture(image: Any) -> Any:
    """Return an array or a PIL image with the pixels of `image`, as they lie."""
    if isinstance(image, PIL.Image.Image):
        # Other transforms ignore a rotation tag, so a stored face refers to the unturned pixels.
        bare = image.copy()
        bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
        return bare
    if not _is_tensor(image):
        return image
    if image.ndim != 3 or image.shape[0] not in (1, 3, 4):
        raise MaskgenError(f"RandomMask takes one (C, H, W) tensor, not {tuple(image.shape)}")
    image = image.detach().cpu()
    if image.is_floating_point():
        image = (image.float() * 255).round()
        if not 0 <= image.min() <= image.max() <= 255:
            raise MaskgenError("a float tensor must lie in 0 to 1: put RandomMask before Normalize")
        image = image.byte()
    return image.permute(1, 2, 0).numpy()


def _as_tensor(tensor: Any, before: Image, after: Image) -> Any:
    """Return a copy of `tensor` with the mask in it. Floats elsewhere keep their exact values."""
    changed, values = (
        sys.modules["torch"].from_numpy(array).permute(2, 0, 1).to(tensor.device)
        for array in (after != before, after)
    )
    result = tensor.clone()
    result[changed] = (values / 255 if tensor.is_floating_point() else values).to(tensor.dtype)[
        changed
    ]
    return result
