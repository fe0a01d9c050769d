"""manifest.jsonl: one row for each input and variant."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskgen.errors import MaskgenError
from maskgen.files import reading

MANIFEST = "manifest.jsonl"
Row = dict[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def dump_row(row: object) -> bytes:
    """Return one line. A file name that is not UTF-8 is kept through JSON's escapes."""
    return _ENCODER.encode(row).encode(errors="backslashreplace") + b"\n"


def row_name(row: Row) -> str:
    """Return what identifies a row's input: its source, unless two inputs share that."""
    return row["name" if "name" in row else "source"]


def manifest_file(path: Path) -> Path:
    return path / MANIFEST if path.is_dir() else path


def is_manifest(path: Path) -> bool:
    """Tell a manifest, or a folder with one, from a table or a COCO file."""
    if not path.is_file() or path.suffix == ".jsonl":
        return True
    with path.open("rb") as file:
        return bool(re.match(rb'(?s)\W*\{[^\n]*"faces"\s*:', file.read(4096)))


def rows_with_offsets(
    path: Path, having: bytes = b"", fractions: bool = True
) -> Iterator[tuple[int, Row]]:
    """Stream a manifest's rows, each after the offset at which it starts.

    Only the lines with the text `having` are parsed. Without `fractions`, such numbers are left as
    bytes, which takes half of the time.
    """
    offset = 0
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if having in line and line.strip(b" \t\r\n\xef\xbb\xbf"):
                yield offset, _parse(line, path, number, fractions)
            offset += len(line)


def _parse(line: bytes, path: Path, number: int, fractions: bool) -> Row:
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        row = json.loads(line, parse_float=None if fractions else str.encode)
        if isinstance(row_name(row), str) and isinstance(row["faces"], list):
            return row
    raise MaskgenError(
        f"{path}, line {number}: not a manifest row, which is one line of UTF-8 JSON with "
        "`source` and `faces`"
    )


def read_manifest(path: str | Path, having: bytes = b"") -> Iterator[Row]:
    """Stream the rows of a manifest, or of the run folder that holds one."""
    return (row for _, row in rows_with_offsets(manifest_file(Path(path)), having))


def rows_at(path: Path, offsets: Iterable[int]) -> Iterator[Row]:
    """Stream the rows that start at these offsets."""
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            yield json.loads(file.readline())
