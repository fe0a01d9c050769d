"""How benchmarks are built and scored. Each default stands here, once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from maskgen.errors import SettingsError
from maskgen.settings import (
    DETECTORS,
    METRICS,
    FindSettings,
    MaskSettings,
    check_choice,
    check_range,
    check_worn,
)

PROTOCOLS = ("paper", "random", "probe", "both", "clean")
LABELS = ("check", "keep", "reverse")
PAIR_COUNT = 6000
FOLDS = 10
MAX_FOLDS = 100


@dataclass(frozen=True)
class BuildSettings:
    """Everything that decides the bytes of a benchmark, besides the photos and their list.

    Attributes:
        protocol: "paper" is MLFW's split, "random" draws masks freely, "probe" masks the second
            photo of every pair, "both" masks both, and "clean" has no masks.
        mask: how masks are drawn. The default is the paper's look.
        detector: "builtin", "hog" or "mtcnn".
        seed: fixes which faces get which masks, and how each one sits.

    >>> BuildSettings(protocol="random").mask.look
    'paper'
    """

    protocol: str = "paper"
    mask: MaskSettings = MaskSettings(look="paper")  # noqa: RUF009 - frozen
    detector: str = FindSettings.detector
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_worn(self.mask, "--protocol")
        check_choice("detector", self.detector, DETECTORS)
        check_range("seed", self.seed, -(2**63), 2**63, whole=True)


@dataclass(frozen=True)
class EvalSettings:
    """How faces reach a model, how its embeddings are compared, and what is measured.

    Attributes:
        flip: average each face's embedding with that of its mirror image.
        crop: paint the face grey from this many eye distances below the eyes.
        metric: "cosine" or "euclidean", in place of each model's own.
        aligned: take every image as an ArcFace crop, also where no face is found in it.
        batch_size: faces in one call of a model.
        whole: resize each image as it is, with no search and no check.
        labels: "check" refuses labels that look reversed. "keep" and "reverse" settle the doubt.
        by: fields to break the results down by, or files with a table of people and groups.
        all_pairs: also compare every image with every other.
        identify: also search for the masked images in a gallery of bare ones.
        person: who an image shows, as `--person`. The default is a rule that fits the labels.

    >>> EvalSettings(crop=0.3).flip
    False
    """

    flip: bool = False
    crop: float | None = None
    metric: str | None = None
    aligned: bool = False
    batch_size: int = 64
    whole: bool = False
    labels: str = "check"
    by: Sequence[str | Path] = ()
    all_pairs: bool = False
    identify: bool = False
    person: str | None = None

    def __post_init__(self) -> None:
        by = [self.by] if isinstance(self.by, str | Path) else self.by
        object.__setattr__(self, "by", tuple(by))
        check_choice("labels", self.labels, LABELS)
        if self.whole and (self.aligned or self.crop is not None):
            raise SettingsError(
                "--whole does not know where the eyes are: drop --aligned and --crop"
            )
        if self.crop is not None:
            check_range("crop", self.crop, 0, 2)
        if self.metric is not None:
            check_choice("metric", self.metric, METRICS)
        check_range("batch size", self.batch_size, 1, 4096, whole=True)
