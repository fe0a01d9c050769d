"""How faces are found and masks are drawn. Each default stands here, once."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from maskgen.errors import SettingsError

LOOKS = ("natural", "paper")
WEARS = ("correct", "below-nose", "chin")
BARE = "none"
"""The `wear` of a face that is left without a mask."""
CLASSES = (*WEARS, "no-mask")
"""What a face is labelled as."""
COVERAGES = ("low", "medium", "high")
DETECTORS = ("builtin", "hog", "mtcnn")
FACES = ("main", "all")
METRICS = ("cosine", "euclidean")

TemplateChoice = int | str | Path | Sequence[int | str | Path]


def check_range(name: str, value: float, low: float, high: float, whole: bool = False) -> None:
    """Refuse a value that is not a number from `low` to `high`."""
    if not isinstance(value, Integral if whole else Real) or not low <= value <= high:
        kind = "a whole number" if whole else "a number"
        raise SettingsError(f"{name} must be {kind} from {low} to {high}, not {value!r}")


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class MaskSettings:
    """How masks are chosen and drawn.

    Attributes:
        templates: any of a count of built-in templates, their names and shapes, and PNG files and
            folders of templates.
        alpha: how closely the mask follows the lightness of the face, from 0 to 1.
        blur: Gaussian kernel of the mask's boundary, in pixels of the working size. Odd, or 0.
        work_size: the size to which a 250-pixel LFW photo is enlarged for drawing. Other photos
            are scaled to give the same size of face, and are never reduced.
        face_jitter: largest random shift of the point at the top of the face, in eye distances.
        mask_jitter: the same for the point at the top of the template.
        look: "paper" is the MLFW paper's four steps; "natural" is a 3D mask in the photo's light.
        wear: "correct", "below-nose", "chin", "none", or a weighted mix such as "correct=8,chin=2".
        color: recolour the fabric: "#rrggbb", a CSS name, "random", or a list or weighted mix, in
            which "own" keeps the template's colours.
        pattern: print this image on the fabric.
        coverage: the height on the nose: "low", "medium", "high", or a weighted mix.

    >>> MaskSettings(templates="surgical-blue", wear="correct=3,chin=1").wear_shares
    {'correct': 0.75, 'chin': 0.25}
    """

    templates: TemplateChoice = 31
    alpha: float = 0.6
    blur: int = 5
    work_size: int = 500
    face_jitter: float = 0.08
    mask_jitter: float = 0.04
    look: str = "natural"
    wear: str = "correct"
    color: str | Sequence[str] | None = None
    pattern: str | Path | None = None
    coverage: str = "medium"

    def __post_init__(self) -> None:
        if isinstance(self.templates, list):
            object.__setattr__(self, "templates", tuple(self.templates))
        if isinstance(self.color, list | tuple):
            object.__setattr__(self, "color", ",".join(map(str, self.color)))
        check_range("alpha", self.alpha, 0, 1)
        check_range("blur", self.blur, 0, 51, whole=True)
        if self.blur and self.blur % 2 == 0:
            raise SettingsError(f"blur is a kernel size, so it must be odd or 0, not {self.blur}")
        check_range("work size", self.work_size, 100, 4000, whole=True)
        check_range("face jitter", self.face_jitter, 0, 0.3)
        check_range("mask jitter", self.mask_jitter, 0, 0.15)
        check_choice("look", self.look, LOOKS)
        _ = self.wear_shares, self.coverage_shares, self.color_shares
        if self.color is not None and self.pattern is not None:
            raise SettingsError("give a color or a pattern, not both")

    @property
    def wear_shares(self) -> dict[str, float]:
        """The probability of each way of wearing."""
        return _shares("wear", self.wear, (*WEARS, BARE))

    @property
    def coverage_shares(self) -> dict[str, float]:
        """The probability of each height on the nose."""
        return _shares("coverage", self.coverage, COVERAGES)

    @property
    def color_shares(self) -> dict[str, float]:
        """The probability of each dye: "#rrggbb", "random", or "own" for the template's."""
        return _shares("color", "own" if self.color is None else self.color, ("own", "navy"), _dye)


def check_worn(settings: MaskSettings, instead: str) -> None:
    """Refuse `wear="none"` in a job that counts each face that it draws on as masked."""
    if settings.wear_shares.get(BARE):
        raise SettingsError(f"--wear {BARE} would pass bare faces off as masked: use {instead}")


def _dye(name: str) -> str:
    from PIL.ImageColor import colormap, getrgb

    if (name := name.lower()) in ("random", "own"):
        return name
    if re.fullmatch(r"#?([0-9a-f]{3}){1,2}", name):
        name = "#" + name.removeprefix("#")
    elif name not in colormap:
        raise SettingsError(f"color must be like #3366cc, a CSS name, random or own, not {name!r}")
    return "#" + bytes(getrgb(name)).hex()


def _shares(
    setting: str, mix: object, choices: Sequence[str], read: Callable[[str], str] | None = None
) -> dict[str, float]:
    """Read a choice, or a weighted mix. Where `read` checks each name, `choices` are examples."""
    weights: dict[str, float] = {}
    for part in str(mix).split(","):
        name, *weight = (word.strip() for word in re.split("[=:]", part, maxsplit=1))
        if read:
            name = read(name)
        else:
            check_choice(setting, name, choices)
        try:
            weights[name] = weights.get(name, 0) + (float(weight[0]) if weight else 1)
        except ValueError:
            weights[name] = math.nan
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        example = f"{choices[0]}=8,{choices[-1]}=2"
        raise SettingsError(f"{setting} needs weights like {example}, not {mix!r}")
    return {name: weight / total for name, weight in weights.items()}


@dataclass(frozen=True)
class FindSettings:
    """How faces are found.

    Attributes:
        faces: "main" stops once the subject is certain; "all" finds small faces too.
        detector: "builtin" finds faces in any pose. "hog" is dlib's detector and 68 points, as in
            the MLFW paper, and needs the dlib extra. "mtcnn" needs the torch extra.
        aligned: the pictures are ArcFace-aligned crops, so they need no search. A picture that is
            not such a crop has no face.
    """

    faces: str = "main"
    detector: str = "builtin"
    aligned: bool = False

    def __post_init__(self) -> None:
        check_choice("faces", self.faces, FACES)
        check_choice("detector", self.detector, DETECTORS)
        if self.aligned and (self.faces, self.detector) != ("main", "builtin"):
            raise SettingsError("aligned crops are not searched: leave out faces and detector")
