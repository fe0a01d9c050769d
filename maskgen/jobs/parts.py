"""What is on record about a run's files.

Each finished shard is a part file in `.maskgen/`, with an `Entry` for each task. It is saved before
its files get their names, so every file of ours is on record, wherever a run is killed. Joining
copies the entries into the ledger, which stays in the finished folder.
"""

import itertools
import json
import os
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from maskgen.errors import MaskgenError
from maskgen.files import TEMPORARY_PREFIX
from maskgen.jobs.manifest import Row, dump_row

LEDGER = ".maskgen-ledger.jsonl"

_FOOTER = 16


def checksum(path: str | Path) -> int | None:
    """Return a file's CRC-32, or None if it cannot be read."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        crc = 0
        while block := file.read(2**17):
            crc = zlib.crc32(block, crc)
        return crc
    return None


class Entry(NamedTuple):
    """What was made of one task. The entry of the joined files has no name."""

    name: str | None
    fingerprint: int | str
    """The checksum of all that shapes the output, or why the input could not be read."""
    files: dict[str, int | None]
    """The checksum of each file written."""
    outputs: list[str]
    """The files that its rows name as their output."""
    rows_size: int
    rows_crc32: int
    counts: dict[str, int]
    problems: list[str]

    def is_whole(self, folder: Path) -> bool:
        return all(checksum(f"{folder}/{name}") == crc for name, crc in self.files.items())


def read_entries(path: Path, start: int = 0) -> Iterator[tuple[int, Entry]]:
    """Stream entries with their offsets, up to the first line that is not one."""
    with suppress(OSError, ValueError, TypeError, RecursionError), path.open("rb") as file:
        file.seek(start)
        for line in file:
            entry = Entry(*json.loads(line))
            if tuple(map(type, entry[2:])) != (dict, list, int, int, dict, list):
                return
            yield start, entry
            start += len(line)


def read_at(path: Path, start: int, size: int) -> bytes:
    """Return a run of bytes, or none if the file is gone."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(start)
        return file.read(size)
    return b""


def _stamp(paths: Iterable[str]) -> int:
    """Return a number that changes when one of these files does, without reading them."""
    crc = 0
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            crc = zlib.crc32(b"%d %d," % (status.st_size, status.st_mtime_ns), crc)
    return crc


class Part(NamedTuple):
    """A part file: pieces, rows, entries, the pieces' notes, a header, and the header's offset."""

    path: Path

    @property
    def shard(self) -> str:
        return self.path.name.partition(".")[0]

    def header(self) -> dict[str, Any] | None:
        """Return None if the file is not whole."""
        with suppress(OSError, ValueError), self.path.open("rb") as file:
            file.seek(-_FOOTER, os.SEEK_END)
            file.seek(int(file.read()))
            return json.loads(file.readline())
        return None

    def is_done(self, retry: bool = False) -> bool:
        """Tell whether its files are as it left them. With `retry`, its inputs were all read."""
        if not (header := self.header()) or (retry and header["unread"]):
            return False
        folder = self.path.parent.parent
        return header["stamp"] == _stamp(f"{folder}/{name}" for name in header["files"])

    def section(self, name: str) -> bytes:
        """Return the lines of "rows", "entries" or "notes"."""
        if not (header := self.header()):
            raise MaskgenError(f"{self.path} is gone or damaged: run the same command again")
        return read_at(self.path, *header[name])

    def notes(self) -> list[list[Any]]:
        """Return the note of each piece, with its size."""
        return json.loads(self.section("notes"))

    def pieces(self) -> Iterator[tuple[Any, bytes]]:
        """Stream what `Output.append` was given."""
        with self.path.open("rb") as file:
            for note, size in self.notes():
                yield note, file.read(size)


class PartWriter:
    """Keeps a shard's files under temporary names until its part is saved."""

    def __init__(self, state: Path) -> None:
        self.state, self._prefix = state, f"{state}/{TEMPORARY_PREFIX}{os.urandom(8).hex()}-"
        self._numbers = itertools.count()
        self.staged: dict[str, str] = {}
        self.notes: list[Any] = []
        self._rows: list[bytes] = []
        self._entries: list[Entry] = []

    def temporary(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with Path(self.temporary()).open("wb") as self.file:
                yield
        except OSError as error:
            for number in range(next(self._numbers)):  # the disk may be full
                Path(f"{self._prefix}{number}").unlink(missing_ok=True)
            place = error.filename2 or self.state.parent
            raise MaskgenError(f"cannot write {place}: {error.strerror}") from error

    def add(self, entry: Entry, rows: bytes) -> None:
        self._entries.append(entry)
        self._rows.append(rows)

    def save(self, shard: str, **header: Any) -> Part:
        """Save the part, and then give its files their names."""
        folder, file = self.state.parent, self.file
        sections = {
            "rows": b"".join(self._rows),
            "entries": b"".join(map(dump_row, self._entries)),
            "notes": dump_row(self.notes),
        }
        for name, data in sections.items():
            header[name] = file.tell(), file.write(data)
        header["files"] = names = [name for entry in self._entries for name in entry.files]
        header["stamp"] = _stamp(self.staged.get(name) or f"{folder}/{name}" for name in names)
        file.write(dump_row(header) + b"%*d" % (_FOOTER, file.tell()))
        file.close()
        part = Part(Path(file.name).replace(self.state / f"{shard}.{time.time_ns()}.part"))
        for name, temporary in self.staged.items():
            target = f"{folder}/{name}"
            try:
                os.replace(temporary, target)  # noqa: PTH105
            except FileNotFoundError:
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                Path(temporary).replace(target)
        return part


class Output:
    """Where a job puts what it makes of one task, or of joining them all."""

    def __init__(self, writer: PartWriter) -> None:
        self._writer = writer
        self.rows: list[Row] = []
        self.counts: Counter[str] = Counter()
        """Anything to add up over the run. Statuses are counted without being asked for."""
        self.files: dict[str, int | None] = {}

    def write(self, name: str, data: bytes) -> None:
        """Write a file at a relative path."""
        self._writer.staged[name] = temporary = self._writer.temporary()
        with open(temporary, "wb") as file:  # noqa: PTH123
            file.write(data)
        self.files[name] = zlib.crc32(data)

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """Write a large file. Until the task ends, it can be read at the `name` of the handle."""
        temporary = self._writer.temporary()
        with Path(temporary).open("wb", buffering=2**20) as file:
            yield file
        self._writer.staged[name], self.files[name] = temporary, checksum(temporary)

    def rename(self, name: str, new: str) -> None:
        for files in self.files, self._writer.staged:
            files[new] = files.pop(name)  # type: ignore[assignment]

    def append(self, note: Any, data: bytes) -> None:
        """Keep a piece of a joined file, with a note in JSON values."""
        self._writer.notes.append([note, self._writer.file.write(data)])

    def entry(self, name: str | None, fingerprint: int | str) -> tuple[Entry, bytes]:
        """Return the record of it all, and the lines for the manifest."""
        rows, counts = b"".join(map(dump_row, self.rows)), self.counts
        outputs, problems = {}, {}
        for row in self.rows:
            counts[row["status"]] += 1
            if row.get("output"):
                outputs[row["output"]] = True
            if row["status"] == "unreadable":
                problems[f"{row['source']}: {row['reason']}"] = True
        fields = len(rows), zlib.crc32(rows), {key: n for key, n in counts.items() if n}
        return Entry(name, fingerprint, self.files, list(outputs), *fields, list(problems)), rows
