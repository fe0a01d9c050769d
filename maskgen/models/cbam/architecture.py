"""The shape of a network. Imports nothing heavy."""

from dataclasses import dataclass

from maskgen.errors import SettingsError
from maskgen.settings import check_choice, check_range

SIZE = 112
ATTENTIONS = ("none", "bam", "se", "cbam")


@dataclass(frozen=True)
class Architecture:
    """The shape of the network. The defaults give a CBAM-ResNet50.

    Attributes:
        attention: "cbam", "se", "bam" or "none".
        crop: rows more than this many eye distances below the eyes are cut off. None keeps them
            all.
        trim: pixels of the 112×112 face that are cut from the top, and from each side.
        embedding: the length of an embedding.
        width: channels of the first stage.
        depths: blocks in each of the four stages.
        resample: the width to which the face is resized once it is cut, or 0 to leave it.
        flatten: the embedding reads each cell of the last maps, and not their mean.
    """

    attention: str = "cbam"
    crop: float | None = 0.7
    trim: tuple[int, ...] = (0, 0)
    embedding: int = 512
    width: int = 64
    depths: tuple[int, ...] = (3, 4, 6, 3)
    resample: int = 0
    flatten: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "depths", tuple(self.depths))
        object.__setattr__(self, "trim", tuple(self.trim))
        if len(self.trim) != 2:
            raise SettingsError("trim takes two numbers: pixels from the top, and from each side")
        for pixels in self.trim:
            check_range("trim", pixels, 0, 36, whole=True)
        check_choice("attention", self.attention, ATTENTIONS)
        if self.crop is not None:
            check_range("crop", self.crop, 0, 2)
        check_range("embedding", self.embedding, 2, 8192, whole=True)
        check_range("width", self.width, 2, 256, whole=True)
        if self.resample:
            check_range("resample", self.resample, 32, 448, whole=True)
        if len(self.depths) != 4:
            raise SettingsError(f"depths takes four numbers, not {len(self.depths)}")
        for depth in self.depths:
            check_range("each depth", depth, 1, 64, whole=True)

    @property
    def name(self) -> str:
        """The usual name, such as CBAM-ResNet50."""
        prefix = "" if self.attention == "none" else f"{self.attention.upper()}-"
        suffix = "" if self.width == 64 else f" of width {self.width}"
        return f"{prefix}ResNet{3 * sum(self.depths) + 2}{suffix}"
