"""How benchmarks are built and scored. Each default stands here, once."""

from dataclasses import dataclass

from maskgen.errors import SettingsError
from maskgen.settings import (
    DETECTORS,
    METRICS,
    FindSettings,
    MaskSettings,
    check_choice,
    check_range,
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
        check_choice("detector", self.detector, DETECTORS)
        check_range("seed", self.seed, -(2**63), 2**63, whole=True)


@dataclass(frozen=True)
class EvalSettings:
    """How faces reach a model, and how its embeddings are compared.

    Attributes:
        flip: average each face's embedding with that of its mirror image.
        crop: paint the face grey from this many eye distances below the eyes.
        metric: "cosine" or "euclidean", in place of each model's own.
        aligned: take every image as an ArcFace crop, also where no face is found in it.
        batch_size: faces in one call of a model.
        whole: resize each image as it is, with no search and no check.
        labels: "check" refuses labels that look reversed. "keep" and "reverse" settle the doubt.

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

    def __post_init__(self) -> None:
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
