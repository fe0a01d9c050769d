"""What a dataset run writes."""

from dataclasses import dataclass

from maskgen.jobs.settings import Execution as Execution
from maskgen.settings import FindSettings, MaskSettings, check_choice, check_range

NO_FACE = ("skip", "copy", "centre")
FORMATS = ("folder", "webdataset", "recordio")


@dataclass(frozen=True)
class ApplySettings:
    """Everything that decides the bytes of a run.

    Attributes:
        mask: how masks are chosen and drawn.
        find: how faces are found.
        seed: with an image's relative path, it fixes every random choice for that image.
        variants: masked copies of each photo, each with another template while they last.
        probability: the share of outputs that get a mask. The rest are carried through.
        no_face: "skip" the photo, "copy" it unmasked, or draw a mask at its "centre".
        labels: also write each mask's coverage, and a COCO file.
        format: "folder", "webdataset" or "recordio". None keeps a container's own format.
        zip_encoding: of the names in a zip file that does not state it, such as "gbk".
    """

    mask: MaskSettings = MaskSettings()  # noqa: RUF009 - frozen
    find: FindSettings = FindSettings()  # noqa: RUF009
    seed: int = 0
    variants: int = 1
    probability: float = 1.0
    no_face: str = "skip"
    labels: bool = False
    format: str | None = None
    zip_encoding: str = "utf-8"

    def __post_init__(self) -> None:
        check_range("seed", self.seed, -(2**63), 2**64, whole=True)
        check_range("variants", self.variants, 1, 1000, whole=True)
        check_range("probability", self.probability, 0, 1)
        check_choice("no-face", self.no_face, NO_FACE)
        if self.format is not None:
            check_choice("format", self.format, FORMATS)
