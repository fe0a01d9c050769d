"""What earlier runs left in a folder: which files are ours, and which results still stand."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from maskgen.errors import MaskgenError, UnreadableError
from maskgen.files import is_image_name
from maskgen.images import read_photo
from maskgen.jobs.folder import RunFolder
from maskgen.jobs.index import Index
from maskgen.jobs.manifest import MANIFEST
from maskgen.jobs.parts import LEDGER, Entry, Part, checksum, read_at, read_entries


class Place(NamedTuple):
    """Where an entry and its rows lie, for any process to read."""

    entries: Path
    start: int
    rows: Path
    rows_start: int

    def entry(self) -> Entry:
        return next(read_entries(self.entries, self.start))[1]

    def intact_rows(self, entry: Entry) -> bytes | None:
        rows = read_at(self.rows, self.rows_start, entry.rows_size)
        return rows if zlib.crc32(rows) == entry.rows_crc32 else None


def present(folder: Path, names: Iterable[str]) -> str | None:
    """Return the first of these files that exists."""
    return next((name for name in names if os.path.lexists(f"{folder}/{name}")), None)


def list_parts(folder: RunFolder) -> dict[str, list[Part]]:
    """Return the part files of each shard. A shard that was done again has several."""
    parts: dict[str, list[Part]] = {}
    for part in map(Part, sorted(folder.state.glob("*.part"))):
        parts.setdefault(part.shard, []).append(part)
    return parts


def _every(parts: dict[str, list[Part]]) -> list[Part]:
    return [part for own in parts.values() for part in own]


def _is_damaged(path: Path) -> bool:
    """Tell a file that is empty, cut short or garbled from one that may hold someone's work."""
    if is_image_name(path.name) or path.suffix == ".apng":
        with suppress(UnreadableError):
            read_photo(path)
            return False
        return True
    end = read_at(path, max(path.stat().st_size - 64, 0), 64).strip()
    if path.suffix in (".json", ".jsonl"):
        return not end.endswith((b"}", b"]"))
    return not end or path.suffix in (".rec", ".idx", ".tar")  # nobody edits these in place


def _files_of(parts: Iterable[Part]) -> Iterator[str]:
    return (name for part in parts for name in (part.header() or {}).get("files", ()))


class Earlier:
    """A folder's ledger and parts, as they were when this was made."""

    def __init__(self, folder: RunFolder, packs: bool) -> None:
        self.folder, self.ledger, self.parts = folder, folder.path / LEDGER, list_parts(folder)
        self._all = _every(self.parts)
        self._sources = [(self.ledger, 0, folder.manifest, 0)]
        for part in () if packs else self._all:  # pieces are never taken singly
            if header := part.header():
                self._sources += [(part.path, header["entries"][0], part.path, header["rows"][0])]

    @cached_property
    def _index(self) -> Index:
        def places() -> Iterator[tuple[str, tuple[int, int, int]]]:
            for number, (path, first, _, rows_start) in enumerate(self._sources):
                for start, entry in read_entries(path, first):
                    if entry.name is not None:
                        yield entry.name, (number, start, rows_start)
                    rows_start += entry.rows_size

        return Index(places(), 3)

    def _place(self, number: int, start: int, rows_start: int) -> Place:
        return Place(self._sources[number][0], start, self._sources[number][2], rows_start)

    def places(self, name: str) -> list[Place]:
        """Return where each earlier result of a task is on record."""
        return [self._place(*numbers) for numbers in self._index.get(name)]

    def _files(self, parts: Iterable[Part]) -> Iterator[str]:
        yield from (name for _, entry in read_entries(self.ledger) for name in entry.files)
        yield from _files_of(parts)

    @cached_property
    def _ours(self) -> Index:
        return Index((name, (0,)) for name in self._files(self._all))

    def _holds(self, name: str) -> bool:
        return (self.folder.path / name).parent.resolve().is_relative_to(self.folder.path)

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to replace a file that is not on record."""
        for name in names:
            if present(self.folder.path, [name]) and not self._ours.get(name):
                if name == MANIFEST:
                    raise MaskgenError(
                        f"{self.folder.path} has no whole {LEDGER} to tell maskgen's files from "
                        "yours, as when an earlier version wrote it: choose another output folder"
                    )
                if not self.folder.overwrite:
                    raise MaskgenError(
                        f"{self.folder.path / name} is not maskgen's and is in the way: move it, "
                        "or give --overwrite"
                    )

    def _checksums(self, parts: Iterable[Part]) -> Iterator[tuple[str, int | None]]:
        """Yield each version of each file in the ledger and in these parts."""
        starts = [(part.path, header["entries"][0]) for part in parts if (header := part.header())]
        for path, start in (self.ledger, 0), *starts:
            yield from (pair for _, e in read_entries(path, start) for pair in e.files.items())

    def check_none_edited(self) -> None:
        """Refuse to replace a file of ours that has been changed, unless into a damaged one."""
        path, changed = self.folder.path, {}
        for name, crc in self._checksums(part for part in self._all if not part.is_done()):
            if (now := checksum(f"{path}/{name}")) not in (crc, None) and self._holds(name):
                changed[name] = now
        # List the parts anew: another share may have written some of these just now.
        for name, crc in self._checksums(_every(list_parts(self.folder))) if changed else ():
            if changed.get(name) == crc:
                changed.pop(name, None)
        if edited := next((name for name in changed if not _is_damaged(path / name)), None):
            raise MaskgenError(
                f"{path / edited} has been changed since maskgen wrote it: move it, or give "
                "--overwrite"
            )

    def check_none_removed(self) -> None:
        """Refuse to drop the output of a task that `places` was not asked about."""
        for numbers in self._index.unasked():
            entry = self._place(*numbers).entry()
            if output := present(self.folder.path, entry.outputs):
                raise MaskgenError(
                    f"{self.folder.path} holds {output}, whose source {entry.name} is no longer "
                    "among the inputs: delete that output, or choose another output folder"
                )

    def sweep(self, parts: list[Part]) -> int:
        """Delete our files that none of these parts has, and return their number."""
        removed, kept, used = 0, None, set(parts)
        others = (part for part in _every(list_parts(self.folder)) if part not in used)
        for name in self._files(others):
            kept = kept or Index((name, (0,)) for name in _files_of(parts))
            if not kept.get(name):
                with suppress(OSError, ValueError):
                    if self._holds(name):
                        (path := self.folder.path / name).unlink()
                        removed += 1
                        os.removedirs(path.parent)
        return removed
