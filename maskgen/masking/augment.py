"""Mask faces on the fly, as a transform in a training pipeline."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
import PIL.Image

from maskgen.errors import MaskgenError, NoFaceError
from maskgen.faces import Face
from maskgen.faces.search import confirm_masks, search, suspect_masks
from maskgen.images import Image, as_image
from maskgen.masking.choice import Draw
from maskgen.masking.draw import Coverage, opacity_map
from maskgen.masking.masker import Masker, like
from maskgen.settings import BARE, CLASSES, FindSettings, MaskSettings, check_choice, check_range

_UNKNOWN = -100  # the class that torch's losses ignore


class RandomMask:
    """A picklable transform that puts a random mask on a share of the faces that it is given.

    The image is a `uint8` array of shape (H, W, 3) or (H, W), a PIL image, a (C, H, W) tensor of
    `uint8` or of floats from 0 to 1, or a `tv_tensors.Video`, whose frames get one mask. The same
    kind comes back, and the input is left unchanged.

    Like torchvision's transforms, it draws from torch's generator once torch is imported. So its
    masks differ between a DataLoader's workers and epochs, and repeat under `torch.manual_seed`
    or a seeded `DataLoader(generator=...)`.

    Args:
        p: the chance that a picture is masked.
        settings: which masks to draw, and how.
        find: how to find the face, when none is passed, and whether to mask everyone.
        seed: gives the transform a generator of its own. A DataLoader's worker mixes in its own
            seed, since every worker starts each epoch with the same copy of the transform.
        no_face: "warn" returns a picture without a face as it is; "raise" raises `NoFaceError`.
        remask: also draw on a face that wears a mask already.
        return_class: add the main face's class to the result, as a place in `classes`. It is -100,
            which torch's losses ignore, where there is no face or it has a mask of its own.
        return_coverage: add the fabric's opacity, (H, W) from 0 to 255. Beside a tensor or a PIL
            image it is a `tv_tensors.Mask`, which follows later crops and flips.
        probability: another name for `p`.

    >>> from maskgen import find_face, read_image, sample_portrait
    >>> photo = read_image(sample_portrait())
    >>> masked, name, worn = RandomMask(p=1, return_class=True)(photo, "Eileen")
    >>> masked.shape, name, RandomMask.classes[worn]
    ((512, 512, 3), 'Eileen', 'correct')
    """

    classes = CLASSES

    def __init__(
        self,
        p: float = 0.5,
        settings: MaskSettings | None = None,
        find: FindSettings | None = None,
        seed: int | None = None,
        no_face: str = "warn",
        *,
        remask: bool = False,
        return_class: bool = False,
        return_coverage: bool = False,
        probability: float | None = None,
    ) -> None:
        self.p = p if probability is None else probability
        check_range("probability", self.p, 0, 1)
        check_choice("no_face", no_face, ("warn", "raise"))
        if seed is not None:
            check_range("seed", seed, 0, 2**64 - 1, whole=True)
        self.seed, self.no_face, self.remask = seed, no_face, remask
        self.return_class, self.return_coverage = return_class, return_coverage
        self.settings, self.find = settings or MaskSettings(), find or FindSettings()
        self._own = None if seed is None else np.random.default_rng(seed)
        self._masker = Masker(self.settings)

    def __repr__(self) -> str:
        return f"RandomMask(p={self.p}, seed={self.seed})"

    def __call__(
        self,
        image: Any,
        *rest: Any,
        face: Face | None = None,
        rng: np.random.Generator | None = None,
        **params: Any,
    ) -> Any:
        """Return the sample, perhaps with a mask on its image.

        Args:
            image: the image, or a tuple, list or dict that holds it.
            rest: labels, targets and the like, which are passed through.
            face: the face to mask, which skips the search. It may also stand in the sample, from
                which it is then taken out.
            rng: makes every choice of this one call. It may also stand in the sample.
            params: what albumentations adds to a call. They have no effect.

        Returns:
            The sample in the form in which it came. The class and the coverage come last, or in a
            dict under "mask_class" and "mask_coverage".
        """
        sample, face, rng = _without_options((image, *rest) if rest else image, face, rng)
        path, original = min([*_leaves(sample)] or [((), sample)], key=_unlike_an_image)
        rng = rng or self._generator()
        chosen = rng.random() < self.p
        draws = [self._masker.choose(rng)] if chosen else []
        is_video = isinstance(original, _tv_class("Video"))
        frames = [self._frame(f, face, draws, rng) for f in (original if is_video else [original])]
        results, classes, maps = zip(*frames, strict=True)
        result, coverage = results[0], maps[0]
        if is_video:
            result = _tv_class("Video")(sys.modules["torch"].stack(results))
            coverage = np.stack(maps) if self.return_coverage else None
        extras: dict[str, Any] = {"mask_class": max(classes)} if self.return_class else {}
        if self.return_coverage:
            plain = isinstance(original, np.ndarray) or not _tv_class("Mask")
            extras["mask_coverage"] = coverage if plain else _tv_class("Mask")(coverage)
        sample = _replaced(sample, path, result)
        if not extras:
            return sample
        if isinstance(sample, Mapping):
            return {**sample, **extras}
        return (*(sample if path else [sample]), *extras.values())

    def _frame(
        self, image: Any, face: Face | None, draws: list[Draw], rng: np.random.Generator
    ) -> tuple[Any, int, Any]:
        """Return one picture, its class and its coverage. `draws` grows to one for each face."""
        picture = _picture(image)
        pixels, worn = as_image(picture), _UNKNOWN
        covered: list[Coverage] = []
        try:
            faces = self._faces(pixels, face) if draws or self.return_class else []
            if faces and not faces[0].wears_mask:
                worn = CLASSES.index("no-mask")
            if draws:
                draws += [self._masker.choose(rng) for _ in faces[len(draws) :]]
                pixels = pixels.copy()
            for each, draw in reversed(list(zip(faces, draws, strict=False))):  # the main one last
                if draw.wear != BARE and (self.remask or not each.wears_mask):
                    covered.append(self._masker.paint(pixels, each, draw))
                    worn = CLASSES.index(draw.wear) if each is faces[0] else worn
        except NoFaceError as error:
            if self.no_face == "raise":
                raise
            warnings.warn(f"{error}, so a picture was left unmasked", stacklevel=3)
            covered, worn = [], _UNKNOWN
        if covered:
            masked = like(picture, pixels)
            image = _as_tensor(image, picture, masked) if _is_tensor(image) else masked
        return image, worn, opacity_map(pixels.shape, covered) if self.return_coverage else None

    def _faces(self, pixels: Image, given: Face | None) -> list[Face]:
        if faces := [given] if given else search(pixels, self.find).faces:
            if given:
                return faces
            return (suspect_masks if self.return_class else confirm_masks)(pixels, faces)
        raise NoFaceError("RandomMask found no face")

    def _generator(self) -> np.random.Generator:
        torch = sys.modules.get("torch")
        if self._own is not None:
            worker = torch and torch.utils.data.get_worker_info()
            own = int(self._own.integers(2**63))
            return np.random.default_rng([own, worker.seed] if worker else own)
        return np.random.default_rng(int(torch.randint(2**62, (), device="cpu")) if torch else None)


def _without_options(sample: Any, face: Any, rng: Any) -> tuple[Any, Any, Any]:
    """Take a face and a generator out of a sample. An image that is then alone stands by itself."""
    if not isinstance(face, Face | None):
        raise MaskgenError(f"RandomMask's face is a Face, not a {type(face).__name__}")
    items, kept = _items(sample), {}
    for key, value in items:
        if isinstance(value, Face):
            face = value
        elif isinstance(value, np.random.Generator):
            rng = value
        elif value is not None or key not in (1, "face"):  # where `find_face` found none
            kept[key] = value
    if len(kept) < len(items):
        values = tuple(kept.values())
        sample = kept if isinstance(sample, Mapping) else values[0] if len(kept) == 1 else values
    return sample, face, rng


def _items(sample: Any) -> list[tuple[Any, Any]]:
    if isinstance(sample, Mapping):
        return list(sample.items())
    return list(enumerate(sample)) if isinstance(sample, tuple | list) else []


def _leaves(sample: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield all that a nested sample holds, each after the keys that lead to it."""
    if not isinstance(sample, Mapping | tuple | list):
        yield path, sample
    for key, value in _items(sample):
        yield from _leaves(value, (*path, key))


def _unlike_an_image(leaf: tuple[tuple[Any, ...], Any]) -> int:
    """Rank a sample's leaves, so that no box, label or segmentation is taken for its image."""
    path, value = leaf
    if isinstance(value, _tv_class("TVTensor")):
        return 0 if isinstance(value, (_tv_class("Image"), _tv_class("Video"))) else 4
    is_pil = isinstance(value, PIL.Image.Image)
    if not is_pil and getattr(value, "ndim", 0) < 2:
        return 4
    if path in ((0,), ("image",), ("img",)) and (is_pil or value.shape[1] > 4):  # not (N, 4) boxes
        return 1
    return 2 if (value.mode == "RGB" if is_pil else value.ndim == 3) else 3


def _replaced(sample: Any, path: tuple[Any, ...], value: Any) -> Any:
    """Return a copy of a nested sample, with another value at the end of these keys."""
    if not path:
        return value
    parts = list(sample) if isinstance(sample, tuple) else copy(sample)
    parts[path[0]] = _replaced(sample[path[0]], path[1:], value)
    return getattr(sample, "_make", tuple)(parts) if isinstance(sample, tuple) else parts


def _tv_class(name: str) -> Any:
    """Return a class of `tv_tensors`. Until torchvision is imported, nothing is an instance."""
    return getattr(sys.modules.get("torchvision.tv_tensors"), name, ())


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
