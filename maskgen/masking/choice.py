"""The values that are sampled for one mask."""

from dataclasses import dataclass

_TOPS = {"low": 0.18, "medium": 0.0, "high": -0.17}  # eye distances below landmark 28


@dataclass(frozen=True)
class Draw:
    """Every value sampled for one mask. With the face and the settings, it fixes the pixels.

    The paper's look uses `coverage` and those before `grain_seed`.

    Attributes:
        template: the template's name.
        face_shift: how far the point at the top of the face moves down, in eye distances.
        mask_shift: the same for the point at the top of the template, which raises the fabric.
        wear: "correct", "below-nose" or "chin". With "none", nothing is drawn.
        color: "#rrggbb", or None for the template's own.
        grain_seed: fixes the noise.
        coverage: "low", "medium" or "high", on the nose of a mask that is worn correctly.
        size: of the mask, where 1 is its shape's usual size.
        tilt: how much lower its image-right side sits than its middle, in eye distances.
        fold_seed: fixes pleats, creases, and the small departures from its shape.
        shade: from -1 to 1, how much paler this batch of a built-in template's dye is.
        print_scale: the size of a print's motifs, where 1 is their usual size.
        print_turn: the print's angle, in degrees.
        print_x: how far the print is moved sideways, from -1 to 1.
        print_y: the same, downward.
        print_hue: how far the hues of a built-in print are turned, in degrees. That of a plain
            dye turns a quarter as far.
        emblem: the slogan, badge or standard's name and its ink, on templates that take one.
    """

    template: str
    face_shift: float = 0
    mask_shift: float = 0
    wear: str = "correct"
    color: str | None = None
    grain_seed: int = 0
    coverage: str = "medium"
    size: float = 1
    tilt: float = 0
    fold_seed: int = 0
    shade: float = 0
    print_scale: float = 1
    print_turn: float = 0
    print_x: float = 0
    print_y: float = 0
    print_hue: float = 0
    emblem: int | None = None

    @property
    def top_shift(self) -> float:
        """How far the mask's top lies below its usual place, in eye distances."""
        return self.face_shift + (_TOPS[self.coverage] if self.wear == "correct" else 0)
