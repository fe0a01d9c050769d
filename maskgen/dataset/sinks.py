"""The three output formats.

A worker calls `add` for each output and `carry` for each other file, and gets a `Part`. When every
part is there, `combine` joins them, and yields the manifest's lines.
"""

import itertools
import json
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import BinaryIO

from maskgen.containers import recordio
from maskgen.containers.archives import split_key
from maskgen.containers.items import read_span
from maskgen.containers.recordio import RecordItem
from maskgen.containers.sources import Source
from maskgen.dataset.tasks import Task
from maskgen.errors import SettingsError, UnreadableError
from maskgen.files import atomic
from maskgen.jobs.folder import Part, RunFolder, StoredPart
from maskgen.jobs.manifest import Row

SAMPLES_PER_SHARD = 10_000
MAX_RECORDS = 2**24 - 1
"""The classic layout stores keys as float32, which holds no larger number exactly."""

_SIGNATURES = {b"\xff\xd8": "jpg", b"\x89P": "png", b"RI": "webp", b"BM": "bmp", b"GI": "gif"}


def _extension(data: bytes) -> str:
    return _SIGNATURES.get(data[:2], "ppm" if data[:1] == b"P" else "tif")


class Sink:
    """A folder of files. The container formats keep loose side files this way too."""

    def __init__(self, folder: RunFolder, variants: int, sources: list[Source]) -> None:
        self.folder, self.variants = folder, variants

    def check(self, task: Task, photos: int) -> None:
        """Refuse, while the run is planned, a task that the format cannot hold after `photos`."""

    def tag(self, variant: int) -> str:
        """Return what a variant adds to a name."""
        return f"_v{variant + 1:0{len(str(self.variants))}}" if self.variants > 1 else ""

    def path(self, task: Task, variant: int, data: bytes = b"") -> str:
        """Return where an output goes, relative to the folder."""
        if isinstance(task.item, RecordItem):
            identity = task.item.identity or "unlabelled"
            return f"{identity}/{task.name}{self.tag(variant)}.{_extension(data)}"
        if self.variants == 1:
            return task.name
        stem, extension = self._split(task)
        return f"{stem}{self.tag(variant)}.{extension}".removesuffix(".")

    @staticmethod
    def _split(task: Task) -> tuple[str, str]:
        if task.item.shard:
            return split_key(task.name)
        suffix = PurePosixPath(task.name).suffix
        return task.name.removesuffix(suffix), suffix[1:]

    def add(self, part: Part, task: Task, variant: int, data: bytes) -> Row:
        """Store one output, and return the fields of its row that say where."""
        name = self.path(task, variant, data)
        for extension, side in task.item.sides:
            self.write(part, f"{split_key(name)[0]}.{extension}".removesuffix("."), read_span(side))
        self.write(part, name, data)
        return {"output": name}

    def carry(self, part: Part, task: Task) -> None:
        """Keep a file that is not a photo."""
        if not isinstance(task.item, RecordItem):
            self.write(part, task.name, task.item.read())
            part.counts["side_files"] += 1

    def hold_place(self, part: Part, task: Task) -> Row:
        """Stand in for an unreadable input, in a format that must not have gaps."""
        return {}

    def write(self, part: Part, name: str, data: bytes) -> None:
        self.folder.write(name, data)
        part.files.append(name)

    def combine(self, parts: Iterable[StoredPart]) -> Iterator[bytes]:
        return (part.rows for part in parts)

    def _open(self, stack: ExitStack, name: str) -> BinaryIO:
        temporary = stack.enter_context(atomic(self.folder.path / name, self.folder.state))
        return stack.enter_context(temporary.open("wb", buffering=2**20))


def _append(part: Part, description: list[object], data: bytes) -> None:
    part.blob += data
    part.layout.append([*description, len(data)])


def _pieces(part: StoredPart) -> Iterator[tuple[list, bytes]]:
    start = 0
    for *description, size in part.layout:
        yield description, part.blob[start : start + size]
        start += size


class WebDatasetSink(Sink):
    """Tar shards. Shards keep their names and keys; other inputs are numbered."""

    def __init__(self, folder: RunFolder, variants: int, sources: list[Source]) -> None:
        super().__init__(folder, variants, sources)
        self.keeps_keys = all(source.kind == "webdataset" for source in sources)

    def check(self, task: Task, photos: int) -> None:
        if self.keeps_keys and self.variants > 1 and task.item.sample and not task.item.fault:
            raise SettingsError(
                f"{task.name} shares its sample with another photo, and variants would part them: "
                "leave out --variants, and run once for each --seed"
            )

    def add(self, part: Part, task: Task, variant: int, data: bytes) -> Row:
        item = task.item
        files = {extension: read_span(side) for extension, side in item.sides}
        if self.keeps_keys:
            shard, (key, extension) = str(item.shard), split_key(item.name)
        else:
            shard = f"shard-{task.number * self.variants // SAMPLES_PER_SHARD:06}.tar"
            key, extension, label = f"{task.number:09}", _extension(data), item.label
            about: Row = {"source": item.name, "identity": item.identity}
            if isinstance(item, RecordItem):
                about["labels"] = item.record().labels
            files.setdefault("cls", b"%d" % (task.folder_label if label is None else label))
            files.setdefault("json", json.dumps(about).encode())
        key += self.tag(variant)
        members = ({extension: data} | files).items()
        _append(part, [shard], b"".join(_member(f"{key}.{e}", content) for e, content in members))
        return {"output": shard, "key": key}

    def carry(self, part: Part, task: Task) -> None:
        if self.keeps_keys:
            _append(part, [task.item.shard], _member(task.item.name, task.item.read()))
        else:
            super().carry(part, task)

    def combine(self, parts: Iterable[StoredPart]) -> Iterator[bytes]:
        current = None
        with ExitStack() as stack:
            for part in parts:
                for (shard,), data in _pieces(part):
                    if shard != current:
                        stack.close()
                        current, file = shard, self._open(stack, shard)
                        stack.callback(file.write, bytes(2 * tarfile.BLOCKSIZE))
                    file.write(data)
                yield part.rows


def _member(name: str, data: bytes) -> bytes:
    entry = tarfile.TarInfo(name.removesuffix("."))
    entry.size = len(data)
    return entry.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)


class RecordSink(Sink):
    """A .rec and its .idx. A record file keeps its keys; other inputs get the classic layout."""

    def __init__(self, folder: RunFolder, variants: int, sources: list[Source]) -> None:
        super().__init__(folder, variants, sources)
        self.from_records = sources[0].kind == "recordio"
        self.keeps_keys = self.from_records and variants == 1
        self.stem = sources[0].path.stem if self.from_records else "train"

    def check(self, task: Task, photos: int) -> None:
        if not self.keeps_keys and photos * self.variants > MAX_RECORDS:
            raise SettingsError(
                f"a record file can number {MAX_RECORDS:,} images: use fewer --variants, or "
                "--format webdataset"
            )

    def add(self, part: Part, task: Task, variant: int, data: bytes) -> Row:
        item, label = task.item, task.item.label
        label = task.folder_label if label is None else label
        header = (
            item.record().header if isinstance(item, RecordItem) else recordio.make_header(label)
        )
        key = int(item.name) if self.keeps_keys else None
        for extension, side in item.sides:
            if extension != "cls":
                self.write(part, f"{split_key(task.name)[0]}.{extension}", read_span(side))
        _append(part, [key, label, item.identity], recordio.frame(header + data))
        return {"output": f"{self.stem}.rec", "key": key}

    def carry(self, part: Part, task: Task) -> None:
        if not isinstance(task.item, RecordItem):
            super().carry(part, task)
        elif self.keeps_keys:
            self.add(part, task, 0, b"")

    def hold_place(self, part: Part, task: Task) -> Row:
        if not self.keeps_keys or not isinstance(task.item, RecordItem):
            return {}
        with suppress(UnreadableError):
            return self.add(part, task, 0, task.item.read())
        key = int(task.name)
        _append(part, [key, -1, None], recordio.frame(recordio.make_header(-1, key)))
        return {"output": f"{self.stem}.rec", "key": key}

    def combine(self, parts: Iterable[StoredPart]) -> Iterator[bytes]:
        with ExitStack() as stack:
            records, index = (self._open(stack, self.stem + end) for end in (".rec", ".idx"))

            def write(key: int, record: bytes) -> None:
                index.write(b"%d\t%d\n" % (key, records.tell()))
                records.write(record)

            if not self.keeps_keys:
                yield from self._number(parts, write, records)
                return
            for part in parts:
                for (key, _, _), record in _pieces(part):
                    write(key, record)
                yield part.rows

    def _number(
        self, parts: Iterable[StoredPart], write: Callable[[int, bytes], None], records: BinaryIO
    ) -> Iterator[bytes]:
        """Write record 0, the images from key 1, and each person's range."""

        def pair(key: int, first: int, end: int) -> bytes:
            return recordio.frame(recordio.make_header((first, end), key))

        write(0, pair(0, 0, 0))
        starts: dict[int, int] = {}
        names: dict[int, str | None] = {}
        key, previous, in_blocks = 1, None, True
        for part in parts:
            # Keys are dense, so they are known only now. In a name, these quotes would be escaped.
            first, *rest = part.rows.split(b'"key":null')
            yield first
            for ((_, label, identity), record), after in zip(_pieces(part), rest, strict=True):
                in_blocks &= label == previous or label not in starts
                starts.setdefault(label, key)
                names[label], previous = identity, label
                write(key, record)
                yield b'"key":%d%b' % (key, after)
                key += 1
        bounds = [*starts.values(), key] if in_blocks else [key]
        for offset, (start, end) in enumerate(itertools.pairwise(bounds)):
            write(key + offset, pair(key + offset, start, end))
        records.seek(0)
        records.write(pair(0, key, key + len(bounds) - 1))
        if not self.from_records:
            self.folder.write("identities.json", json.dumps(names, indent=0).encode())


SINKS = {"folder": Sink, "webdataset": WebDatasetSink, "recordio": RecordSink}
