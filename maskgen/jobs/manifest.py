"""manifest.jsonl: one row for each input and variant."""

import json
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError

MANIFEST = "manifest.jsonl"
Row = dict[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def dump_row(row: Row) -> bytes:
    """Return one line. A file name that is not UTF-8 is kept through JSON's escapes."""
    return _ENCODER.encode(row).encode(errors="backslashreplace") + b"\n"


def row_name(row: Row) -> str:
    """Return what identifies a row's input: its source, unless two inputs share that."""
    return row["name" if "name" in row else "source"]


def _manifest_file(path: Path) -> Path:
    return path / MANIFEST if path.is_dir() else path


def _rows_at(path: Path) -> Iterator[tuple[int, Row]]:
    offset = 0
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.strip(b" \t\r\n\xef\xbb\xbf"):
                    try:
                        row = json.loads(line)
                        valid = isinstance(row_name(row), str) and isinstance(row["faces"], list)
                    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                        valid = False
                    if not valid:
                        raise MaskgenError(
                            f"{path}, line {number}: not a manifest row, which is one line of "
                            "UTF-8 JSON with `source` and `faces`"
                        )
                    yield offset, row
                offset += len(line)
    except OSError as error:
        raise MaskgenError(f"cannot read {path}: {error.strerror}") from error


def read_manifest(path: str | Path) -> Iterator[Row]:
    """Stream the rows of a manifest, or of the run folder that holds one."""
    return (row for _, row in _rows_at(_manifest_file(Path(path))))


class ManifestIndex:
    """Finds an input's rows in a manifest of any length, keeping 17 bytes a row in memory."""

    def __init__(self, path: str | Path) -> None:
        self.path = _manifest_file(Path(path)).absolute()
        hashes, offsets = array("q"), array("q")
        for offset, row in _rows_at(self.path):
            hashes.append(hash(row_name(row)))
            offsets.append(offset)
        order = np.argsort(hashes, kind="stable")
        self._hashes, self._offsets = np.asarray(hashes)[order], np.asarray(offsets)[order]
        self.asked = np.zeros(len(order), bool)

    def offsets(self, name: str) -> list[int]:
        """Return where the rows of this name start, for `rows_at` in any process."""
        wanted = hash(name)
        rows = slice(self._hashes.searchsorted(wanted), self._hashes.searchsorted(wanted, "right"))
        self.asked[rows] = True
        return self._offsets[rows].tolist()

    def unasked(self) -> Iterator[Row]:
        """Stream the rows that no call of `offsets` has named."""
        for offset in self._offsets[~self.asked]:
            yield from rows_at(self.path, [offset])


def rows_at(path: Path, offsets: list[int]) -> list[Row]:
    """Read the rows that start at these offsets."""
    rows = []
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            rows.append(json.loads(file.readline()))
    return rows
