"""The functions on one picture, beside a JPEG decode and encode. `speed.py` runs this."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from peer import Bench, clock, row

import maskgen
from maskgen.images import Image, write_image


def each(function: Callable[..., object], *arguments: Sequence[object]) -> float:
    """Return the milliseconds of one call: the better of two rounds, unless a round is long."""

    def once() -> float:
        return clock(lambda: list(map(function, *arguments)))

    first = once()
    return 1000 * (first if first > 2 else min(first, once())) / len(arguments[0])


def column(images: list[Image], folder: Path) -> dict[str, float]:
    found = [(image, face) for image in images if (face := maskgen.find_face(image))]
    images, faces = map(list, zip(*found, strict=True))
    paths = [folder / f"{number}.jpg" for number in range(len(images))]
    list(map(write_image, paths, images))
    files = [np.fromfile(path, np.uint8) for path in paths]
    times = {
        "JPEG decode and encode": each(
            lambda data: cv2.imencode(".jpg", cv2.imdecode(data, cv2.IMREAD_COLOR)), files
        ),
        "`read_image`": each(maskgen.read_image, paths),
    }
    for look in ("paper", "natural"):
        masker = maskgen.Masker(maskgen.MaskSettings(look=look))
        draws = list(map(masker.choose, range(len(images))))
        times[f"`Masker.draw`, {look} look"] = each(masker.draw, images, faces, draws)
    times["`RandomMask`, known face"] = each(maskgen.RandomMask(1), images, faces)
    for function in (maskgen.find_face, maskgen.mask_image, maskgen.find_faces):
        times[f"`{function.__name__}`"] = each(function, images)
    return times


def functions(bench: Bench) -> None:
    cv2.setNumThreads(1)
    photos = bench.photos[1::48]
    kinds = {
        "112×112": list(map(bench.crop, photos)),
        **{name: [pixels] for name, pixels in bench.pictures.items()},
        "LFW": list(map(maskgen.read_image, photos)),
    }
    columns = [column(images, bench.new()) for images in kinds.values()]
    cv2.setNumThreads(-1)
    row("ms (times the first row)", *kinds)
    for name in columns[0]:
        ratios = (times[name] / times["JPEG decode and encode"] for times in columns)
        row(name, *(f"{t[name]:.2f} ({r:.1f})" for t, r in zip(columns, ratios, strict=True)))
