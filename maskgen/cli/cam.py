"""maskgen cam"""

from pathlib import Path
from typing import Any

import click

from maskgen.cli import options
from maskgen.cli import training_options as shared
from maskgen.errors import NoFaceError, SettingsError
from maskgen.files import check_output
from maskgen.settings import MaskSettings

MOST_TILES = 1000


def _checkpoint(spec: str) -> Path:
    from maskgen.models.cbam.checkpoint_file import REFERENCE, REFERENCE_FILE
    from maskgen.models.registry import model_file

    path = REFERENCE_FILE if spec == REFERENCE else model_file(spec)
    if path is None or path.suffix.lower() != ".safetensors":
        raise SettingsError(f"cam cannot see inside {spec}: give a model from maskgen train")
    return path


@click.command("cam")
@click.argument("images", nargs=-1, required=True, type=options.EXISTING_FILE)
@options.out("The picture to write.", "cam.png")
@click.option(
    "--model",
    "models",
    multiple=True,
    default=["reference"],
    metavar="FILE|RUN|reference",
    help="A checkpoint from maskgen train, its folder, or the bundled model. Repeat it to compare.",
)
@click.option(
    "--stage",
    type=click.IntRange(1, 4),
    default=4,
    help="The network's stage to show. Earlier ones give finer maps.",
)
@click.option("--mask", is_flag=True, help="Draw a mask on each face first.")
@options.templates
@options.seed
@options.overwrite
@shared.framing_options
def command(images: tuple[Path, ...], out: Path, models: tuple[str, ...], **values: Any) -> None:
    """Draw class activation maps: a row for each face, and a column for each model."""
    framing, settings = shared.framing(values), options.build(MaskSettings, values)
    if len(images) * (len(models) + 1) > MOST_TILES:
        raise SettingsError(f"a sheet holds {MOST_TILES:,} pictures at most: give fewer images")
    paths = list(map(_checkpoint, models))
    check_output(out, "cam", values["overwrite"], [*images, *paths])

    from maskgen.models.cbam.checkpoint import load

    # isort: split
    from maskgen.images import read_image
    from maskgen.masking.masker import Masker, rng_for
    from maskgen.models.cbam.checkpoint_file import short_name
    from maskgen.recognition.study.cam import overlay
    from maskgen.recognition.training.framing import frame, locate
    from maskgen.sheets import contact_sheet, write_sheet

    networks, masker = [load(path)[0] for path in paths], Masker(settings)
    tiles, labels = [], []
    for image in images:
        try:
            photo = read_image(image)
            crop, face = frame(photo, framing, locate(photo, framing))
        except NoFaceError as error:
            raise NoFaceError(
                f"{image}: {error}. A tight crop needs --aligned or --whole"
            ) from error
        if values["mask"]:
            draw = masker.choose(rng_for(values["seed"], image.name))
            crop = masker.draw(crop, face, draw)
        tiles += [crop, *(overlay(network, crop, values["stage"]) for network in networks)]
        labels += [click.format_filename(image.stem), *map(short_name, paths)]
    write_sheet(out, contact_sheet(tiles, labels, len(paths) + 1, width=224), "cam")
    click.echo(f"Sheet: {click.format_filename(out)}")
