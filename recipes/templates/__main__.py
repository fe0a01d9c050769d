"""Write the built-in templates, or the named ones, into a folder."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from maskgen.files import write_bytes
from maskgen.templates.points_file import points_file
from recipes.templates.catalogue import DESIGNS
from recipes.templates.compose import render
from recipes.templates.flat import flat_surface


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m recipes.templates", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder; files of the same names are replaced")
    parser.add_argument("names", nargs="*", help="templates to render (default: all)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {design.name for design in DESIGNS}:
        parser.error(f"no such template: {', '.join(sorted(unknown))}")
    for number, design in enumerate(DESIGNS, 1):
        if arguments.names and design.name not in arguments.names:
            continue
        made, stem = render(design), f"{number:02}-{design.name}"
        assert made.shading is not None
        options = [cv2.IMWRITE_PNG_COMPRESSION, 7]
        picture = cv2.imencode(".png", made.pixels[..., [2, 1, 0, 3]], options)[1]
        shading = cv2.imencode(".webp", made.shading()[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, 101])[
            1
        ]
        write_bytes(arguments.out / f"{stem}.png", picture.tobytes())
        write_bytes(arguments.out / f"{stem}.json", points_file(made))
        write_bytes(arguments.out / "shading" / f"{stem}.webp", shading.tobytes())
    if not arguments.names:
        np.savez_compressed(arguments.out / "flat.npz", **flat_surface())


if __name__ == "__main__":
    main()
