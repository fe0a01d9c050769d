"""`maskgen templates`: see the gallery, or add your own mask."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from maskgen.cli import options
from maskgen.files import check_output

if TYPE_CHECKING:
    from maskgen.images import Image
    from maskgen.settings import TemplateChoice


@click.group("templates")
def command() -> None:
    """See the gallery, or add your own mask."""


@command.command("list")
@options.templates
def list_(templates: str) -> None:
    """Print each template's number, name, shape and description."""
    from maskgen.templates.load import describe, find_templates

    found = {name: describe(path) for name, path in find_templates(templates).items()}
    width = max(map(len, found))
    for number, (name, (shape, description)) in enumerate(found.items(), 1):
        line = f"{number:2}  {name:{width}}  {shape:8}  {description}"
        click.echo(click.format_filename(line.rstrip()))


@command.command()
@options.templates
@options.out("The picture to write.", "templates.jpg")
@click.option("--worn", is_flag=True, help="Show the masks on the sample portrait.")
@options.overwrite
def sheet(templates: str, out: Path, worn: bool, overwrite: bool) -> None:
    """Draw the templates on one sheet, with their names."""
    from maskgen.sheets import contact_sheet, write_sheet
    from maskgen.templates import find_templates, load_templates
    from maskgen.templates.preview import draw_template

    found = find_templates(templates)
    check_output(out, "templates sheet", overwrite, found.values())
    tiles = _worn(templates, 280) if worn else list(map(draw_template, load_templates(templates)))
    write_sheet(out, contact_sheet(tiles, list(found), width=280), "templates sheet")
    click.echo(f"Wrote {click.format_filename(out)}")


@command.command()
@click.argument("photo", type=options.EXISTING_FILE)
@options.out("Your folder of templates.", "my_templates", folder=True)
@click.option("--name", show_default="the photo's", help="The template's name.")
@click.option("--overwrite", "--replace", is_flag=True, help="Replace a template of that name.")
def add(photo: Path, out: Path, name: str | None, overwrite: bool) -> None:
    """Make a template of PHOTO: a cut-out PNG, or a mask on a plain background.

    Show the mask upright and from the front, lying flat or shaped as it is worn.
    """
    from maskgen.templates.making.add import add_template

    picture = add_template(photo, out, name, overwrite)
    preview = _write_preview(picture, overwrite)
    notes, word = picture.with_suffix(".json"), shlex.quote(str(picture))
    click.echo(
        click.format_filename(
            f"Wrote {picture} and {notes}\nPreview: {preview}\n"
            f"To correct the fit, edit the JSON file and run: maskgen templates check {word}\n"
            f"To use it: maskgen apply PHOTOS -o OUT --templates {word}"
        )
    )


@command.command()
@click.argument("template", type=options.EXISTING)
@options.overwrite
def check(template: Path, overwrite: bool) -> None:
    """Check TEMPLATE, a PNG or a folder of them, and redraw its preview."""
    from maskgen.templates import find_templates

    for picture in find_templates(template).values():
        preview = _write_preview(picture, overwrite)
        click.echo(click.format_filename(f"{picture} is fine. Preview: {preview}"))


def _write_preview(picture: Path, overwrite: bool) -> Path:
    """Show the points on the cut-out, and the mask on the sample portrait."""
    import numpy as np

    from maskgen.sheets import write_sheet
    from maskgen.templates import load_template
    from maskgen.templates.preview import check_preview, draw_template

    marked = draw_template(load_template(picture), points=True)
    path = check_preview(picture, overwrite)
    write_sheet(path, np.hstack([marked, *_worn(picture, len(marked))]), "templates check")
    return path


def _worn(templates: TemplateChoice, side: int) -> list[Image]:
    """Return the head of the sample portrait under each template, without the random shifts."""
    import cv2

    from maskgen.faces import find_face
    from maskgen.images import read_image, sample_portrait
    from maskgen.masking.masker import Masker
    from maskgen.settings import MaskSettings

    head = read_image(sample_portrait())[25:215, 130:320]
    head = cv2.resize(head, (side, side), interpolation=cv2.INTER_CUBIC)
    face = find_face(head)
    assert face is not None
    masker = Masker(MaskSettings(templates, face_jitter=0, mask_jitter=0))
    return [masker.draw(head, face, masker.choose(template=name)) for name in masker.names]
