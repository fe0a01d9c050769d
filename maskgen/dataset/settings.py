"""What a dataset run writes."""

from dataclasses import dataclass

from maskgen.jobs.settings import Execution as Execution
from maskgen.settings import FindSettings, MaskSettings, check_choice, check_range

NO_FACE = ("skip", "copy", "centre")
FORMATS = ("folder", "webdataset", "recordio", "yolo")
LABEL_MAPS = ("fabric", "changed")
SAME_MASK = ("face", "folder")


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
        labels: also write a label map for each image, and COCO files.
        format: "folder", "webdataset", "recordio", or "yolo", which implies `labels`. None keeps a
            container's own format.
        zip_encoding: of the names in a zip file that does not state it, such as "gbk".
        label_map: "fabric" is the masks' opacity, which is the default. "changed" marks every
            changed pixel, straps and shadow too. Either implies `labels`.
        holdout: with `labels`, the share of photos in the validation split.
        same_mask: "face" chooses a mask for each face. "folder" chooses one for all the photos
            of a folder or of a container's class, and keeps them in one split.
        remask: also draw on faces that wear a mask already.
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
    label_map: str | None = None
    holdout: float = 0.2
    same_mask: str = "face"
    remask: bool = False

    def __post_init__(self) -> None:
        check_range("seed", self.seed, -(2**63), 2**64, whole=True)
        check_range("variants", self.variants, 1, 1000, whole=True)
        check_range("probability", self.probability, 0, 1)
        check_choice("no-face", self.no_face, NO_FACE)
        if self.format is not None:
            check_choice("format", self.format, FORMATS)
        if self.label_map is not None:
            check_choice("label map", self.label_map, LABEL_MAPS)
        check_range("holdout", self.holdout, 0, 0.9)
        check_choice("same mask", self.same_mask, SAME_MASK)
        if self.label_map or self.format == "yolo":
            object.__setattr__(self, "labels", True)

    @property
    def loose(self) -> bool:
        """Whether each output is a file of its own."""
        return self.format in ("folder", "yolo")
