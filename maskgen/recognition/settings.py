"""The settings of training and of the study. Imports nothing heavy."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from maskgen.containers.people import person_pattern
from maskgen.errors import SettingsError
from maskgen.models.cbam.architecture import Architecture
from maskgen.settings import DETECTORS, MaskSettings, check_choice, check_range, check_worn

HEADS = ("softmax", "cosface", "arcface", "curricularface", "sface")
FRAMINGS = (*DETECTORS, "aligned", "whole")
USUAL_RATES = {"sgd": 0.1, "adamw": 0.001, "muon": 0.01}
OPTIMIZERS = tuple(USUAL_RATES)
SCHEDULES = ("step", "cosine")
PARTS = ("headline", "attention", "cropping", "comparison", "plain")


@dataclass(frozen=True)
class DataSettings:
    """How images become aligned crops with a person each.

    Attributes:
        framing: a detector; "aligned" for ArcFace crops; or "whole" to resize each image as it is.
        landmarks: a manifest, a table or a COCO file, whose faces replace the detector's.
        person: who a photo shows: "top", "folder", "folder-name", or a regular expression for its
            path.
        exclude: shell patterns for the names of images to leave out.
        zip_encoding: of the names in a zip file that does not state it, such as "gbk".
    """

    framing: str = "builtin"
    landmarks: Path | None = None
    person: str | None = None
    exclude: tuple[str, ...] = ()
    zip_encoding: str = "utf-8"

    def __post_init__(self) -> None:
        check_choice("framing", self.framing, FRAMINGS)
        if self.landmarks is not None and self.framing == "whole":
            raise SettingsError("--whole uses no landmarks: drop it or --landmarks")
        person_pattern((), self.person, "")  # refuses a faulty expression


@dataclass(frozen=True)
class TrainSettings:
    """Everything that decides the weights. The optimiser's defaults are the paper's.

    Attributes:
        architecture: the shape of the network.
        head: "softmax", "cosface", "arcface", "curricularface" or "sface".
        init: "imagenet", "reference", a safetensors file, or None for random weights.
        teacher: any model that `load_model` takes. Its embeddings replace the labels and the head.
        epochs: passes over the faces.
        minutes: a limit on training time. The schedule speeds up to end within it.
        batch: faces in one step, over all processes.
        optimizer: "sgd", "adamw" or "muon".
        rate: None is the optimiser's usual rate: 0.1 for SGD, 0.001 for AdamW and 0.01 for Muon.
        momentum: the optimiser's.
        weight_decay: the optimiser's.
        schedule: "step" takes a tenth after each quarter of the run; "cosine" warms up, then
            decays.
        holdout: the share of each person's photos to test on.
        mask_probability: the chance that a sample is masked.
        mask: how masks are drawn.
        tie: the weight of a loss that pulls two maskings of one face together.
        mirror: mirror half of the samples.
        mixed_precision: train in 16 bits where the device has them.
        seed: fixes every random choice.
        distort: vary each face's framing, light and sharpness a little.
        both_looks: draw half of the masks in the other look.
        inner_maps: the first weight of a loss on the teacher's inner maps. It fades to 0.
        blend: the share of samples that are morphed with another face, for a teacher to name.
        pairwise: the weight of a loss that holds any two faces as far apart as the teacher does.
    """

    architecture: Architecture = field(default_factory=Architecture)
    head: str = "softmax"
    init: str | None = None
    teacher: str | None = None
    epochs: int = 120
    minutes: float | None = None
    batch: int = 36
    optimizer: str = "sgd"
    rate: float | None = None
    momentum: float = 0.9
    weight_decay: float = 5e-4
    schedule: str = "step"
    holdout: float = 0.2
    mask_probability: float = 0.5
    mask: MaskSettings = field(default_factory=MaskSettings)
    tie: float = 0.0
    mirror: bool = True
    mixed_precision: bool = True
    seed: int = 0
    distort: bool = False
    both_looks: bool = False
    inner_maps: float = 0.0
    blend: float = 0.0
    pairwise: float = 0.0

    def __post_init__(self) -> None:
        check_choice("head", self.head, HEADS)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_range("epochs", self.epochs, 1, 10**6, whole=True)
        check_range("batch size", self.batch, 2, 10**6, whole=True)
        if self.rate is not None:
            check_range("learning rate", self.rate, 1e-12, 100)
        check_range("momentum", self.momentum, 0, 0.9999)
        check_range("weight decay", self.weight_decay, 0, 10)
        check_range("holdout", self.holdout, 0, 0.9)
        check_range("mask probability", self.mask_probability, 0, 1)
        check_worn(self.mask, "--mask-probability")
        check_range("tie", self.tie, 0, 100)
        check_range("seed", self.seed, 0, 2**63 - 1, whole=True)
        if self.minutes is not None:
            check_range("minutes", self.minutes, 1e-6, 10**7)
        if self.teacher and self.head != "softmax":
            raise SettingsError("a teacher replaces the head: drop --head or --teacher")
        for name, most in ("inner_maps", 100), ("blend", 1), ("pairwise", 100):
            check_range(name.replace("_", " "), getattr(self, name), 0, most)
            if getattr(self, name) and not self.teacher:
                raise SettingsError(f"--{name.replace('_', '-')} needs a --teacher")
        if self.blend and self.tie:
            raise SettingsError("blending makes two faces of a tied pair: drop --tie or --blend")

    @property
    def live_teacher(self) -> bool:
        """Whether the teacher must see each sample, and not each photo just once."""
        return bool(self.inner_maps or self.blend)

    @property
    def peak_rate(self) -> float:
        """The learning rate before the schedule lowers it."""
        return self.rate or USUAL_RATES[self.optimizer]

    def rate_at(self, progress: float) -> float:
        """Return the learning rate when the share `progress` of the run is done."""
        if self.schedule == "step":
            return self.peak_rate * 0.1 ** min(int(4 * progress), 3)
        return self.peak_rate * min(0.01 + progress / 0.03, (1 + math.cos(math.pi * progress)) / 2)


def check_together(settings: TrainSettings, data: DataSettings) -> None:
    """Refuse masks and crops where nobody knows where the eyes are."""
    needs_eyes = settings.mask_probability or settings.architecture.crop is not None
    if data.framing == "whole" and needs_eyes:
        raise SettingsError(
            "whole images cannot be masked or cropped: add --crop none --mask-probability 0"
        )


@dataclass(frozen=True)
class Protocol:
    """How the study prepares its faces. The defaults are the paper's.

    Attributes:
        own_eyes: cut each face below its own eyes, and not all at one row.
        mask_first: mask the photo and then align it, and not the other way round.
        fixed_masks: give each face one mask, and not a new one in each epoch.
    """

    own_eyes: bool = True
    mask_first: bool = True
    fixed_masks: bool = True

    def __post_init__(self) -> None:
        if self.mask_first and not self.fixed_masks:
            raise SettingsError("--fresh-masks are drawn on aligned faces: add --align-first")


@dataclass(frozen=True)
class StudySettings:
    """Which models `maskgen study` trains. The headline's are each trained with `seeds` seeds."""

    parts: tuple[str, ...] = PARTS[:4]
    crops: tuple[float, ...] = (
        0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0, 1.1, 1.2,
    )  # fmt: skip
    seeds: int = 3

    def __post_init__(self) -> None:
        check_range("seeds", self.seeds, 1, 100, whole=True)
        if not self.parts:
            raise SettingsError(f"a study needs a part: {', '.join(PARTS)}")
        for part in self.parts:
            check_choice("a part", part, PARTS)
        for crop in self.crops:
            check_range("a crop", crop, 0, 2)
