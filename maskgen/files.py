"""Naming and reading files, and writing them: whole or absent, and never over the user's own."""

import csv
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from maskgen.errors import MaskgenError, SettingsError

TEMPORARY_PREFIX = ".maskgen-tmp-"
MAX_TEXT_BYTES = 2**30
_SIGNED_WITHIN = 4096
_FORMULA = re.compile(r"'*\s*(?!-[0-9.]+\Z)[=+@-]")

IMAGE_FORMATS = {
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"], "JPEG"),
    **dict.fromkeys([".tif", ".tiff"], "TIFF"),
    **dict.fromkeys([".ppm", ".pgm", ".pnm"], "PPM"),
    **dict.fromkeys([".heic", ".heif", ".hif"], "HEIF"),
    **{".png": "PNG", ".webp": "WEBP", ".bmp": "BMP", ".gif": "GIF", ".avif": "AVIF"},
}
# Photos too, though not readable: they get a row that says so, and are not passed over.
_OTHER_PHOTOS = (".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2")
_SUFFIXES = (*IMAGE_FORMATS, *_OTHER_PHOTOS)


def is_image_name(name: str) -> bool:
    """Tell whether a file name is that of a photo, and not of a macOS resource fork."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith("._")


@contextmanager
def atomic(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Give a temporary path, and rename it to `path` if the block succeeds.

    The temporary file lies in `scratch`, which must be on the same file system, or else beside
    `path`. The folder of `path` is made if it is missing.
    """
    folder = path.parent
    temporary = (scratch or folder) / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}{path.suffix}"
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise MaskgenError(f"cannot write {path}: {error.strerror or error}") from error


def write_bytes(path: Path, data: bytes, scratch: Path | None = None) -> None:
    """Write a whole file, or none of it."""
    with atomic(path, scratch) as temporary:
        temporary.write_bytes(data)


def is_too_long(name: str) -> bool:
    """Tell whether a path ends in a name of over 255 bytes on Linux, or characters elsewhere."""
    file = name.rpartition("/")[2]
    return len(os.fsencode(file) if sys.platform == "linux" else file) > 255


def signature(command: str) -> str:
    """Return the words by which `command` knows its results. They go near a file's start or end."""
    return f"Written by maskgen {command}."


def check_output(
    path: Path,
    command: str,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    content: bytes | None = None,
) -> None:
    """Refuse to replace a file that is not an earlier result of `command`.

    An earlier result carries the command's `signature`, or, in a format with no room for one,
    equals the `content` about to be written. `overwrite` admits any file but the `inputs`.
    """
    try:
        if not path.exists():
            return
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise SettingsError(f"{path} is an input: choose another name for the output")
        if not path.is_file():
            raise SettingsError(f"{path} is not a plain file: choose another name for the output")
        if overwrite:
            return
        size = path.stat().st_size
        with path.open("rb") as file:
            ends = file.read(_SIGNED_WITHIN)
            file.seek(max(0, size - _SIGNED_WITHIN))
            ends += file.read()
        same = content is not None and size == len(content) and path.read_bytes() == content
    except OSError as error:
        raise MaskgenError(f"cannot write {path}: {error.strerror}") from error
    if not same and signature(command).encode() not in ends:
        raise SettingsError(
            f"{path} exists, and maskgen {command} cannot tell that it is its own earlier result: "
            "choose another name, or give --overwrite"
        )


def format_table(rows: Iterable[Iterable[object]], delimiter: str = "\t") -> bytes:
    """Return all the `table_lines` of some rows."""
    return b"".join(table_lines(rows, delimiter))


def table_lines(rows: Iterable[Iterable[object]], delimiter: str = "\t") -> Iterator[bytes]:
    """Yield rows as UTF-8 text. A cell that would start a spreadsheet formula gets `'` in front."""
    writer = csv.writer(SimpleNamespace(write=str.encode), delimiter=delimiter, lineterminator="\n")
    for row in rows:
        yield writer.writerow(
            f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row
        )


def path_cell(name: str) -> str:
    """Return a relative path as a cell that is no formula, and by which any tool finds the file."""
    return f"./{name}" if _FORMULA.match(name) else name


def plain_cell(cell: str) -> str:
    """Return a cell, as the csv module reads it, without the prefix that keeps it text."""
    rest = cell[1:] if cell.startswith("'") else cell.removeprefix("./")
    return rest if _FORMULA.match(rest) else cell


@contextmanager
def reading(path: Path, kind: type[MaskgenError] = MaskgenError) -> Iterator[None]:
    """Name the file, and the cause, if the system cannot read it."""
    try:
        yield
    except OSError as error:
        raise kind(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark, with any line endings."""
    return "".join(read_lines(path))


def read_lines(path: Path) -> Iterator[str]:
    """Stream the lines of `read_text`, with their ends."""
    try:
        with reading(path), path.open(encoding="utf-8-sig") as file:
            if path.stat().st_size > MAX_TEXT_BYTES:
                raise MaskgenError(f"{path} is larger than 1 GiB, so it is not a list or a table")
            yield from file
    except UnicodeDecodeError as error:
        raise MaskgenError(f"{path} is not UTF-8 text: save it as UTF-8") from error
