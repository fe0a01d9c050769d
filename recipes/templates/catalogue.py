"""The 31 built-in masks, in gallery order."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.random import Generator

from recipes.templates import prints
from recipes.templates.shapes import (
    cloth,
    cup,
    duckbill,
    kf94,
    kn95,
    pleated,
    sponge,
    surgical,
)
from recipes.templates.surface import Surface

WHITE, BLACK, CORD = "#dbdcde", "#1f1f22", "#e6e6e3"
SMALL_PRINT = {
    "KN95": ("GB2626-2019", "NR 0416-62"),
    "FFP2": ("EN 149:2001 NR", "2016-425"),
    "N95": ("NR 10-2194-65 9402", "2024-06 B 1905-12"),
}


@dataclass(frozen=True)
class Design:
    """One mask. Its name seeds its folds."""

    name: str
    description: str
    model: Callable[[Generator], Surface]
    colour: str
    strap: str = CORD
    material: str = "nonwoven"
    pattern: prints.Print | None = None
    inks: tuple[str, ...] = ()
    mark: str = ""  # a standard's name, printed on the mask
    clip: str = ""  # the colour of a nose clip on the outside
    valve: str = ""  # the colour of a valve

    @property
    def shape(self) -> str:
        """Return the kind of mask, as `maskgen templates list` shows it."""
        return "valved" if self.valve else self.model.__name__


_METAL = "#5a5c60"

# fmt: off
DESIGNS = (
    Design("surgical-blue", "light blue surgical mask", surgical, "#8fc0e0"),
    Design("cloth-black", "black cotton mask with a centre seam", cloth, BLACK, BLACK, "cotton"),
    Design("kn95-white", "white KN95 with a nose clip", kn95, WHITE, mark="KN95", clip=_METAL),
    Design("cup-teal", "teal cup respirator", cup, "#4ba6ab", material="felt", mark="N95",
           clip=_METAL),
    Design("pleated-gingham", "pleated cotton in navy gingham", pleated, "#d8d7d3",
           material="cotton", pattern=prints.gingham, inks=("#232c45",)),
    Design("kf94-white", "white three-panel KF94", kf94, WHITE),
    Design("sponge-grey", "grey sponge mask", sponge, "#7d7f84", "#686a6f", "foam"),
    Design("valved-white", "white cup respirator with a valve", cup, "#d9d8d3", "#d6b84a", "felt",
           mark="FFP2", clip=_METAL, valve="#dcdcda"),
    Design("surgical-white", "white surgical mask", surgical, "#d7dadd"),
    Design("cloth-navy", "navy cotton mask", cloth, "#27324f", "#202433", "cotton"),
    Design("surgical-black", "black surgical mask", surgical, BLACK, BLACK),
    Design("cloth-floral", "cotton mask with flowers on dark blue", cloth, "#2b3850", CORD,
           "cotton", prints.floral, ("#66866c", "#d8d2c2", "#cf8f98", "#cfa54c")),
    Design("surgical-green", "green surgical mask", surgical, "#7fb8a8"),
    Design("kn95-black", "black KN95", kn95, BLACK, BLACK),
    Design("cloth-grey", "heather grey jersey mask", cloth, "#919295", "#85868a", "knit"),
    Design("cup-white", "white cup respirator", cup, "#dad9d5", "#d6b84a", "felt", mark="N95",
           clip=_METAL),
    Design("surgical-pink", "pink surgical mask", surgical, "#dcaab6"),
    Design("cloth-camouflage", "twill mask in woodland camouflage", cloth, "#85805f", BLACK,
           "twill", prints.camouflage, ("#4f5c3d", "#57432f", "#252622")),
    Design("kf94-black", "black three-panel KF94", kf94, "#232325", BLACK),
    Design("pleated-dots", "pleated cotton, white dots on wine red", pleated, "#7c2836",
           material="cotton", pattern=prints.dots, inks=("#d9d3cc",)),
    Design("sponge-black", "black sponge mask", sponge, "#242426", "#29292b", "foam"),
    Design("surgical-sky", "pale blue surgical mask", surgical, "#b0cde2"),
    Design("valved-grey", "grey folding respirator with a valve", kn95, "#8d9095", mark="KN95",
           clip=_METAL, valve="#d4d4d2"),
    Design("cloth-white", "white cotton mask", cloth, "#dbd9d4", material="cotton"),
    Design("pleated-denim", "pleated blue denim", pleated, "#4b6485", material="twill"),
    Design("duckbill-white", "white duckbill respirator", duckbill, "#d5d9dc", "#7fa3c8"),
    Design("cloth-tartan", "cotton mask in red tartan", cloth, "#8c3134", BLACK, "cotton",
           prints.tartan, ("#16241f", "#1d2338", "#d5c9a4")),
    Design("kf94-beige", "beige three-panel KF94", kf94, "#cbb7a0", "#cbb7a0"),
    Design("kn95-blue", "blue FFP2 folding respirator", kn95, "#6f9cc4", mark="FFP2"),
    Design("pleated-stripes", "pleated cotton in olive stripes", pleated, "#cfcbbd",
           material="cotton", pattern=prints.stripes, inks=("#5b6549",)),
    Design("sponge-pink", "dusty pink sponge mask", sponge, "#d0a5a4", "#c79d9c", "foam"),
)
# fmt: on
