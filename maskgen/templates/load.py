"""Find templates by count, name, shape or folder, and load them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

import mask_templates
from maskgen.errors import MaskgenError, SettingsError
from maskgen.images import read_image, read_photo
from maskgen.settings import TemplateChoice
from maskgen.templates.check import find_fault
from maskgen.templates.points_file import read_points_file
from maskgen.templates.template import Template

BUILT_IN = Path(mask_templates.__file__).parent


def find_templates(choice: TemplateChoice) -> dict[str, Path]:
    """Return each chosen template's PNG by its name, in order, without reading it.

    >>> list(find_templates(2))
    ['surgical-blue', 'cloth-black']
    """
    if isinstance(choice, str) and not (choice and _exists(Path(choice))):
        choice = [word.strip() for word in choice.split(",") if word.strip()]
    entries = [choice] if isinstance(choice, int | np.integer | str | Path) else choice
    if not entries:
        raise SettingsError("no template is named: see `maskgen templates list`")
    return _by_name(path for entry in entries for path in _pictures(entry, _built_in()))


def load_templates(choice: TemplateChoice) -> tuple[Template, ...]:
    """Load and check the chosen templates."""
    return tuple(map(load_template, find_templates(choice).values()))


def template_files(path: Path) -> tuple[Path, Path, Path]:
    """Return a template's picture, its points file, and its shading map, which may be absent."""
    return path, path.with_suffix(".json"), path.parent / "shading" / f"{path.stem}.webp"


def load_template(path: Path) -> Template:
    """Load a PNG and the JSON file beside it, or raise `MaskgenError` with what is wrong."""
    if path.parent == BUILT_IN:  # known to be sound RGBA, and read at the start of every run
        stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        return _with_notes(path, cv2.cvtColor(stored, cv2.COLOR_BGRA2RGBA, stored))
    photo, notes = read_photo(path), template_files(path)[1]
    if not notes.exists():
        raise MaskgenError(
            f"{path} has no points file {notes.name} beside it: "
            "make a template of it with `maskgen templates add`, or move it out of the folder"
        )
    opacity = photo.opacity
    if opacity is None:
        opacity = np.full(photo.pixels.shape[:2], 255, np.uint8)
    template = _with_notes(path, cv2.merge([photo.pixels, opacity]))
    if fault := find_fault(template):
        raise MaskgenError(f"{path} with {notes.name}: {fault}")
    if template.shading:
        template.shading()  # only dyeing needs it, but a damaged one is better found now
    return template


def describe(path: Path) -> tuple[str, str]:
    """Return a template's shape and description. A user's own is checked whole."""
    built_in = path.parent == BUILT_IN
    fields = read_points_file(template_files(path)[1]) if built_in else vars(load_template(path))
    return fields["shape"], fields["description"]


def _with_notes(path: Path, pixels: NDArray[np.uint8]) -> Template:
    _, notes, shading = template_files(path)
    reader = cache(partial(read_image, shading)) if shading.exists() else None
    return Template(name_of(path), pixels, shading=reader, **read_points_file(notes))


@cache
def _built_in() -> dict[str, Path]:
    return _by_name(pictures_in(BUILT_IN))


@cache
def _shapes() -> dict[str, list[Path]]:
    shapes: dict[str, list[Path]] = {}
    for path in _built_in().values():
        shapes.setdefault(read_points_file(template_files(path)[1])["shape"], []).append(path)
    return shapes


def _pictures(entry: int | str | Path, built_in: dict[str, Path]) -> list[Path]:
    entry = entry if isinstance(entry, Path) else str(entry)
    if isinstance(entry, str) and re.fullmatch(r"\s*-?\d{1,9}\s*", entry):
        if not 1 <= int(entry) <= len(built_in):
            raise SettingsError(f"a count of templates is 1 to {len(built_in)}, not {entry}")
        return list(built_in.values())[: int(entry)]
    if entry in built_in:
        return [built_in[str(entry)]]
    path = Path(entry).expanduser() if str(entry).startswith("~/") else Path(entry)
    if not _exists(path):
        if entry in _shapes():
            return _shapes()[str(entry)]
        close = get_close_matches(str(entry).lower(), [*built_in, *_shapes()], 1)
        advice = f"did you mean {close[0]}?" if close else "see `maskgen templates list`"
        raise SettingsError(
            f"{entry} is not a built-in template, a shape, a file or a folder: {advice}"
        )
    if not path.is_dir():
        return [path.with_suffix(".png") if path.suffix == ".json" else path]
    if not (pictures := pictures_in(path)):
        raise SettingsError(f"no templates in {path}: make one with `maskgen templates add`")
    return pictures


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a long list of names is too long for a file name
        return False


def pictures_in(folder: Path) -> list[Path]:
    """Return the PNGs of a folder, without hidden files and subfolders, in gallery order."""
    return sorted(folder.glob("[!.]*.[pP][nN][gG]"), key=lambda path: path.name)


def _by_name(pictures: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in pictures:
        first = found.setdefault(name_of(path), path)
        if first != path and first.resolve() != path.resolve():
            raise SettingsError(f"{first} and {path} are both called {name_of(path)}: rename one")
    return found


def name_of(path: Path) -> str:
    """Return a template's name: that of its file, without a leading number such as `07-`."""
    return re.sub(r"^\d\d-(?=.)", "", path.stem)
