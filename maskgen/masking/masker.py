"""Choose a mask and draw it: the interface between settings, gallery and engine."""

import colorsys
import os
import zlib
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps

from maskgen.errors import NoFaceError, SettingsError
from maskgen.faces import Face, find_face
from maskgen.images import Image, as_image, read_image
from maskgen.masking.choice import Draw
from maskgen.masking.draw import Coverage, draw_mask
from maskgen.seeds import rng_for
from maskgen.settings import BARE, MaskSettings, TemplateChoice
from maskgen.steps import Steps, run_alone
from maskgen.templates import find_templates, load_template
from maskgen.templates.fabric import Fabric, built_in_fabrics
from maskgen.templates.load import BUILT_IN, name_of, template_files
from maskgen.templates.template import Template
from maskgen.templates.unwrap import unwrap

_DEFAULTS = MaskSettings()


@lru_cache(maxsize=128)
def _load(path: str, look: str, versions: tuple[int, ...]) -> Template | Fabric:
    """Share templates between the maskers of a process, until their files are edited."""
    if look == "paper":
        return load_template(Path(path))
    if Path(path).parent == BUILT_IN:
        return built_in_fabrics()[name_of(Path(path))]
    return unwrap(load_template(Path(path)))


@lru_cache(maxsize=128)
def _candidates(template: str) -> tuple[Path, ...]:
    return template_files(Path(template))


def _files(template: str) -> list[Path]:
    return [path for path in _candidates(template) if path.exists()]


class Masker:
    """Draws masks on known faces, with one set of settings. It is cheap to pickle.

    Args:
        settings: which masks to draw, and how.

    >>> from maskgen import find_face, read_image, sample_portrait
    >>> photo = read_image(sample_portrait())
    >>> face, masker = find_face(photo), Masker(MaskSettings(templates=3))
    >>> [masker.draw(photo, face, masker.choose(seed)).shape for seed in range(2)]
    [(512, 512, 3), (512, 512, 3)]
    """

    def __init__(self, settings: MaskSettings = _DEFAULTS) -> None:
        self.settings = settings
        found = find_templates(settings.templates)
        self.names = tuple(found)
        self._paths = {name: os.path.abspath(path) for name, path in found.items()}  # noqa: PTH100
        self._loaded: dict[str, Template | Fabric] = {}
        self._wears, self._coverages = settings.wear_shares, settings.coverage_shares
        self._colors = settings.color_shares
        self._pattern = None if settings.pattern is None else _read_pattern(settings.pattern)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": {}}

    def _template(self, name: str) -> Template | Fabric:
        """Return one of this masker's templates, loading it on first use."""
        if name not in self._loaded:
            if name not in self._paths:
                raise SettingsError(f"{name} is not one of the templates {', '.join(self.names)}")
            path = self._paths[name]
            versions = tuple(file.stat().st_mtime_ns for file in _files(path))
            self._loaded[name] = _load(path, self.settings.look, versions)
        return self._loaded[name]

    def check(self) -> None:
        """Load the user's own templates now, so that a bad one stops a run before it starts."""
        for name, path in self._paths.items():
            if Path(path).parent != BUILT_IN:
                self._template(name)

    def choose(self, rng: np.random.Generator | int = 0, template: str | None = None) -> Draw:
        """Return one mask's values, sampled from `rng` or a seed. `template` fixes the mask."""
        generator = rng if isinstance(rng, np.random.Generator) else rng_for(rng)
        # Always the same numbers, so that no setting changes what another one draws.
        pick, face, mask, wear, hue, saturation, value, grain = generator.random(8).tolist()
        coverage, folds, emblem, *spreads = generator.random(11).tolist()
        size, tilt, shade, scale, turn, x, y, tint = (round(2 * s - 1, 3) + 0.0 for s in spreads)
        color = _pick(self._colors, grain * 2**16 % 1)
        if color == "random":
            channels = colorsys.hsv_to_rgb(hue, 0.8 * saturation, 0.15 + 0.8 * value**0.7)
            color = "#" + bytes(round(255 * channel) for channel in channels).hex()
        return Draw(
            template or self.names[int(pick * len(self.names))],
            round((2 * face - 1) * self.settings.face_jitter, 4) + 0.0,
            round((2 * mask - 1) * self.settings.mask_jitter, 4) + 0.0,
            _pick(self._wears, wear),
            None if color == "own" else color,
            int(grain * 2**16),
            _pick(self._coverages, coverage),
            size=round(1 + 0.07 * size, 3),
            tilt=round(0.04 * tilt, 3) + 0.0,
            fold_seed=int(folds * 2**31),
            shade=shade,
            print_scale=round(0.9 * 1.5**scale, 3),
            print_turn=round(12 * turn, 1) + 0.0,
            print_x=x,
            print_y=y,
            print_hue=round(35 * tint, 1) + 0.0,
            emblem=int(emblem * 200) if emblem < 0.6 else None,
        )

    def draw(self, image: Image | PIL.Image.Image, face: Face, draw: Draw) -> Image:
        """Return a copy of `image`, as RGB `(H, W, 3)`, with the mask `draw` on `face`."""
        pixels = as_image(image).copy()
        self.paint(pixels, face, draw)
        return pixels

    def paint(self, pixels: Image, face: Face, draw: Draw) -> Coverage:
        """Put the mask `draw` on `face` in the RGB array `pixels`. Return what it covers."""
        return run_alone(paint_in_steps(self, pixels, face, draw))

    def record(self) -> dict[str, Any]:
        """Return the settings as JSON values, with a checksum of the artwork in place of paths."""
        checksum = 0 if self._pattern is None else zlib.crc32(self._pattern.tobytes())
        for path in self._paths.values():
            for file in _files(path):
                checksum = zlib.crc32(file.read_bytes(), checksum)
        pattern = self.settings.pattern and Path(self.settings.pattern).name
        portable = replace(self.settings, templates=self.names, pattern=pattern)
        record = asdict(portable) | {"artwork_crc32": checksum}
        if self.settings.coverage == _DEFAULTS.coverage:  # so that runs of 0.2.0 still match
            del record["coverage"]
        return record


def paint_in_steps(masker: Masker, pixels: Image, face: Face, draw: Draw) -> Steps[Coverage]:
    """`Masker.paint`, for a job that works on several photos in lockstep."""
    if draw.wear == BARE:
        return Coverage(np.s_[0:0, 0:0], np.zeros((0, 0), np.uint8))
    template = masker._template(draw.template)
    return (yield from draw_mask(pixels, face, template, draw, masker.settings, masker._pattern))


def _pick(shares: dict[str, float], chance: float) -> str:
    for name, share in shares.items():  # noqa: B007
        if (chance := chance - share) < 0:
            break
    return name


def _read_pattern(path: str | Path) -> Image:
    picture = PIL.Image.fromarray(read_image(path))
    side = min(*picture.size, 1024)
    return np.array(PIL.ImageOps.fit(picture, (side, side)))


def mask_image[Picture: (Image, PIL.Image.Image)](
    image: Picture,
    templates: TemplateChoice | None = None,
    *,
    face: Face | None = None,
    seed: int = 0,
    settings: MaskSettings = _DEFAULTS,
) -> Picture:
    """Return a copy of an RGB `(H, W, 3)` array or a PIL image, with its main face masked.

    Args:
        image: the picture.
        templates: overrides that of `settings`.
        face: the face to mask, which skips the search.
        seed: fixes the choice of mask, and how it sits.
        settings: which masks to draw, and how.

    Returns:
        A picture of the type of `image`, with its transparency.

    Raises:
        NoFaceError: no face was found.

    >>> from maskgen import read_image, sample_portrait
    >>> mask_image(read_image(sample_portrait()), "surgical-blue").shape
    (512, 512, 3)
    """
    masker = Masker(settings if templates is None else replace(settings, templates=templates))
    pixels = as_image(image)
    face = face or find_face(pixels)
    if face is None:
        raise NoFaceError("no face was found in the picture")
    masked = masker.draw(pixels, face, masker.choose(seed))
    return like(image, masked)


def like[Picture: (Image, PIL.Image.Image)](original: Picture, pixels: Image) -> Picture:
    """Return RGB pixels in the form of `original`: array or PIL, grey or colour, with its alpha."""
    if isinstance(original, PIL.Image.Image):
        result = PIL.Image.fromarray(pixels)
        if original.mode in ("L", "LA"):
            result = result.convert("L")
        if original.has_transparency_data:
            upright = PIL.ImageOps.exif_transpose(original)
            result.putalpha(upright.convert("RGBA").getchannel("A"))
        return result
    if original.shape[2:] == (4,):
        return np.dstack([pixels, original[..., 3]])
    return pixels if original.shape[2:] == (3,) else pixels[..., 0].reshape(original.shape).copy()
