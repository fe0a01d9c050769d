"""`maskgen preview`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from maskgen.cli import options
from maskgen.errors import NoFaceError
from maskgen.files import check_output
from maskgen.settings import COVERAGES, LOOKS, WEARS, FindSettings, MaskSettings

# Each grid is rows of (a field of the settings or of the draw, its values).
_GRIDS: dict[str, list[tuple[str, tuple[Any, ...]]]] = {
    "settings": [
        ("work_size", (125, 250, 500, 750, 1000)),
        ("alpha", (0.0, 0.3, 0.6, 0.8, 1.0)),
        ("blur", (0, 3, 5, 9, 15)),
    ],
    "jitter": [
        ("face_shift", (-0.16, -0.08, 0.0, 0.08, 0.16)),
        ("mask_shift", (-0.1, -0.05, 0.0, 0.05, 0.1)),
    ],
    "wear": [("wear", WEARS), ("look", LOOKS), ("coverage", COVERAGES)],
}


@click.command("preview")
@click.argument("image", type=options.EXISTING_FILE, required=False)
@options.out("The picture to write.", "sheet.png")
@click.option(
    "--grid",
    type=click.Choice(["templates", *_GRIDS]),
    default="templates",
    help="What varies across the sheet. settings and jitter are the MLFW paper's figures 3 and 4.",
)
@click.option("--tile", type=click.IntRange(32, 1000), default=200, help="Tile width in pixels.")
@options.mask_options()
@options.detector
@options.seed
@options.overwrite
def command(image: Path | None, out: Path, grid: str, tile: int, seed: int, **values: Any) -> None:
    """Draw the main face of IMAGE, or of a sample portrait, under a grid of masks."""
    settings = options.build(MaskSettings, values)

    from maskgen.dataset.sheet import head
    from maskgen.faces import find_face
    from maskgen.images import read_image, sample_portrait
    from maskgen.masking.masker import Masker
    from maskgen.sheets import contact_sheet, write_sheet

    image = image or sample_portrait()
    check_output(out, "preview", values["overwrite"], filter(None, [image, values["pattern"]]))
    photo = read_image(image)
    face = find_face(photo, options.build(FindSettings, values))
    if face is None:
        raise NoFaceError(f"no face was found in {image}")
    masker = Masker(settings)
    tiles = {}
    if grid == "templates":
        for name in masker.names:
            tiles[name] = head(masker.draw(photo, face, masker.choose(seed, name)), face)
    plain = replace(masker.choose(seed, masker.names[0]), face_shift=0, mask_shift=0)
    for field, choices in _GRIDS.get(grid, []):
        for value in choices:
            if hasattr(plain, field):
                masked = masker.draw(photo, face, replace(plain, **{field: value}))
            else:
                masked = Masker(replace(settings, **{field: value})).draw(photo, face, plain)
            tiles[f"{field.replace('_', ' ')} {value}"] = head(masked, face)
    columns = None if grid == "templates" else 5
    write_sheet(out, contact_sheet(list(tiles.values()), list(tiles), columns, tile), "preview")
    click.echo(f"Wrote {click.format_filename(out)}")
