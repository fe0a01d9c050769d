"""Naming and reading files, and writing them: whole or absent, and never over the user's own."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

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
    """Return rows as UTF-8 text, in which no cell starts a spreadsheet formula.

    Such a cell gets `./` in front if it is a `PurePath`, so that any tool still finds the file,
    and `'` otherwise. `plain_cell` undoes both.
    """
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    prefix, value = ("./", value.as_posix()) if isinstance(value, PurePath) else ("'", value)
    return prefix + value if isinstance(value, str) and _FORMULA.match(value) else value


def plain_cell(cell: str) -> str:
    """Return a cell, as the csv module reads it, without the prefix of `format_table`."""
    rest = cell[1:] if cell.startswith("'") else cell.removeprefix("./")
    return rest if _FORMULA.match(rest) else cell


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark, with any line endings."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise MaskgenError(f"{path} is larger than 1 GiB, so it is not a list or a table")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MaskgenError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise MaskgenError(f"cannot read {path}: {error.strerror}") from error
