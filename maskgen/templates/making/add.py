"""Make a template of a user's own mask, and store templates."""

import re
from pathlib import Path

import numpy as np

from maskgen.errors import MaskgenError, SettingsError
from maskgen.files import write_bytes
from maskgen.images import Photo, encode, read_photo
from maskgen.templates.check import find_fault
from maskgen.templates.load import name_of, pictures_in
from maskgen.templates.making.cutout import cut_out
from maskgen.templates.making.fit import fit_template
from maskgen.templates.points_file import points_file
from maskgen.templates.preview import check_preview


def add_template(photo: Path, folder: Path, name: str | None = None, replace: bool = False) -> Path:
    """Write NAME.png and NAME.json into `folder`, and return the path of the PNG.

    `photo` is a cut-out PNG, or a product photo on a plain background. `name` defaults to the
    photo's. Files that are already there are kept, unless `replace` is set.
    """
    if name is None:
        name = re.sub(r"[^\w-]+", "-", photo.stem).strip("-")[:60] or "mask"
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise SettingsError(f"a name is up to 60 letters, digits, - and _, not {name!r}")
    picture, notes = folder / f"{name}.png", folder / f"{name}.json"
    source = read_photo(photo)
    if picture.exists() and picture.samefile(photo):
        raise MaskgenError(f"the template would replace {photo}: choose another folder or name")
    for path in (picture, notes):
        if path.exists() and not replace:
            raise MaskgenError(f"{path} already exists: choose another --name, or give --overwrite")
    check_preview(picture, replace)
    for other in pictures_in(folder):
        if other != picture and name_of(other) == name_of(picture):
            raise MaskgenError(f"{other} is already called {name_of(other)}: choose another --name")
    try:
        template = fit_template(name, cut_out(source))
        if fault := find_fault(template):
            raise MaskgenError(fault)
    except MaskgenError as error:
        raise MaskgenError(f"cannot make a template of {photo}: {error}") from error
    colors, opacity = np.ascontiguousarray(template.pixels[..., :3]), template.pixels[..., 3]
    # The picture comes last: it is what makes the pair a template.
    write_bytes(notes, points_file(template))
    write_bytes(picture, encode(Photo(colors, opacity=opacity)))
    return picture
