"""The output formats.

A worker calls `add` for each output and `carry` for each other file. `join` then puts a container
together from the pieces, and yields the manifest's lines.
"""

import itertools
import json
import re
import struct
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO

from maskgen import images
from maskgen.containers import recordio
from maskgen.containers.items import Span, read_span, split_key
from maskgen.containers.recordio import RecordItem
from maskgen.containers.sources import Source
from maskgen.dataset import yolo
from maskgen.dataset.tasks import IDENTITIES, ApplyTask
from maskgen.errors import SettingsError, UnreadableError
from maskgen.jobs.manifest import Row
from maskgen.jobs.parts import Output, Part

SAMPLES_PER_SHARD = 10_000
MAX_RECORDS = 2**24 - 1
"""The classic layout stores keys as float32, which holds no larger number exactly."""

Person = tuple[str | None, bool]
"""A name, and whether it is a container's class rather than a folder."""


class Sink:
    """A folder of files. The container formats keep loose side files this way too."""

    def __init__(self, variants: int, sources: list[Source]) -> None:
        self.variants = variants

    def check(self, task: ApplyTask, photos: int) -> None:
        """Refuse, while the run is planned, a task that the format cannot hold after `photos`."""

    def tag(self, variant: int) -> str:
        """Return what a variant adds to a name."""
        return f"_v{variant + 1:0{len(str(self.variants))}}" if self.variants > 1 else ""

    def path(self, task: ApplyTask, variant: int, data: bytes = b"") -> str:
        """Return where an output goes, relative to the folder."""
        if isinstance(task.item, RecordItem):
            identity = task.item.identity or "unlabelled"
            return f"{identity}/{task.name}{self.tag(variant)}.{images.extension(data)}"
        if self.variants == 1:
            return task.name
        stem, extension = self._split(task)
        return f"{stem}{self.tag(variant)}.{extension}".removesuffix(".")

    def map_path(self, output: str) -> str:
        """Return where an output's label map goes.

        It is a PNG. `ImageFolder` takes every folder for a class, and every `.png` for a photo.
        """
        return f"{output}.apng"

    @staticmethod
    def _split(task: ApplyTask) -> tuple[str, str]:
        if task.item.shard:
            return split_key(task.name)
        suffix = PurePosixPath(task.name).suffix
        return task.name.removesuffix(suffix), suffix[1:]

    def targets(self, task: ApplyTask) -> Iterator[str]:
        """Name the files that a task may be written to."""
        item, data = task.item, b""
        if not item.is_image:
            yield from [task.name] * (not isinstance(item, RecordItem))
        elif not item.fault:
            with suppress(UnreadableError):
                data = item.read() if isinstance(item, RecordItem) else data
            for variant in range(self.variants):
                yield (name := self.path(task, variant, data))
                yield from _sides(task, name)

    def add(self, out: Output, task: ApplyTask, variant: int, data: bytes) -> Row:
        """Store one output, and return the fields of its row that say where."""
        name = self.path(task, variant, data)
        for side, content in _sides(task, name).items():
            out.write(side, read_span(content))
        out.write(name, data)
        return {"output": name}

    def carry(self, out: Output, task: ApplyTask) -> None:
        """Keep a file that is not a photo."""
        if not isinstance(task.item, RecordItem):
            out.write(task.name, task.item.read())
            out.counts["side_files"] += 1

    def hold_place(self, out: Output, task: ApplyTask) -> Row:
        """Stand in for an unreadable input, in a format that must not have gaps."""
        return {}

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        return (part.section("rows") for part in parts)


def _sides(task: ApplyTask, name: str) -> dict[str, Span | bytes]:
    """Return a sample's side files, as they are named beside `name`."""
    return {f"{split_key(name)[0]}.{e}".removesuffix("."): side for e, side in task.item.sides}


class YoloSink(Sink):
    """A flat folder of images for each split, with matching folders of labels and label maps."""

    def path(self, task: ApplyTask, variant: int, data: bytes = b"") -> str:
        return f"images/{task.split}/{task.stem}{self.tag(variant)}.{images.extension(data)}"

    def map_path(self, output: str) -> str:
        return yolo.beside(output, "maskgen-labels", ".png")

    def targets(self, task: ApplyTask) -> Iterator[str]:
        for variant in range(self.variants if task.item.is_image else 0):
            name = self.path(task, variant)
            yield from (yolo.beside(name, "images", suffix) for suffix in (".jpg", ".png"))

    def add(self, out: Output, task: ApplyTask, variant: int, data: bytes) -> Row:
        out.write(name := self.path(task, variant, data), data)
        return {"output": name}

    def carry(self, out: Output, task: ApplyTask) -> None:
        out.counts["other_files"] += not isinstance(task.item, RecordItem)


class WebDatasetSink(Sink):
    """Tar shards. Shards keep their names and keys; other inputs are numbered."""

    def __init__(self, variants: int, sources: list[Source]) -> None:
        super().__init__(variants, sources)
        self.keeps_keys = all(source.kind == "webdataset" for source in sources)
        self._labelled: set[bool] = set()

    def check(self, task: ApplyTask, photos: int) -> None:
        if self.keeps_keys and self.variants > 1 and task.item.sample and not task.item.fault:
            raise SettingsError(
                f"{task.name} shares its sample with another photo, and variants would part them: "
                "leave out --variants, and run once for each --seed"
            )
        if not self.keeps_keys and task.item.is_image and not task.item.fault:
            self._labelled.add("cls" in dict((task.item.sample or task.item).sides))
            if len(self._labelled) > 1:
                raise SettingsError(
                    f"only some inputs have .cls labels, and numbering the rest would merge "
                    f"people, as at {task.name}: give the shards apart, or use --format recordio"
                )

    def _shard(self, task: ApplyTask) -> str:
        numbered = f"shard-{task.number * self.variants // SAMPLES_PER_SHARD:06}.tar"
        return str(task.item.shard) if self.keeps_keys else numbered

    def targets(self, task: ApplyTask) -> Iterator[str]:
        packed = self.keeps_keys or task.item.is_image
        return iter([self._shard(task)]) if packed else super().targets(task)

    def add(self, out: Output, task: ApplyTask, variant: int, data: bytes) -> Row:
        item, shard = task.item, self._shard(task)
        files = {extension: read_span(side) for extension, side in item.sides}
        key, extension = split_key(item.name)
        if not self.keeps_keys:
            key, extension = f"{task.number:09}", images.extension(data)
            about: Row = {"source": item.name, "identity": item.identity}
            if isinstance(item, RecordItem):
                about["labels"] = item.record().labels
            files.setdefault("cls", (item.label or str(task.folder_label)).encode())
            files.setdefault("json", json.dumps(about).encode())
        key += self.tag(variant)
        members = ({extension: data} | files).items()
        out.append(shard, b"".join(_member(f"{key}.{e}", content) for e, content in members))
        return {"output": shard, "key": key}

    def carry(self, out: Output, task: ApplyTask) -> None:
        if self.keeps_keys:
            out.append(task.item.shard, _member(task.item.name, task.item.read()))
        else:
            super().carry(out, task)

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        pieces = (piece for part in parts for piece in part.pieces())
        for shard, own in itertools.groupby(pieces, lambda piece: piece[0]):
            with out.open(shard) as file:
                file.writelines(data for _, data in own)
                file.write(bytes(2 * tarfile.BLOCKSIZE))
        return super().join(parts, out)


def _member(name: str, data: bytes) -> bytes:
    entry = tarfile.TarInfo(name.removesuffix("."))
    entry.size = len(data)
    return entry.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)


class RecordSink(Sink):
    """A .rec and its .idx. A record file keeps its keys; other inputs get the classic layout."""

    def __init__(self, variants: int, sources: list[Source]) -> None:
        super().__init__(variants, sources)
        self.from_records = sources[0].kind == "recordio"
        self.keeps_keys = self.from_records and variants == 1
        self.stem = sources[0].path.stem if self.from_records else "train"

    def check(self, task: ApplyTask, photos: int) -> None:
        if not self.keeps_keys and photos * self.variants > MAX_RECORDS:
            raise SettingsError(
                f"a record file can number {MAX_RECORDS:,} images: use fewer --variants, or "
                "--format webdataset"
            )

    def _loose(self, task: ApplyTask) -> dict[str, Span | bytes]:
        return {n: side for n, side in _sides(task, task.name).items() if split_key(n)[1] != "cls"}

    def targets(self, task: ApplyTask) -> Iterator[str]:
        yield from (f"{self.stem}.rec", f"{self.stem}.idx", *[IDENTITIES] * (not self.from_records))
        yield from self._loose(task) if task.item.is_image else super().targets(task)

    def add(self, out: Output, task: ApplyTask, variant: int, data: bytes) -> Row:
        item = task.item
        header = item.record().header if isinstance(item, RecordItem) else recordio.make_header(0)
        key = int(item.name) if self.keeps_keys else None
        for name, side in self._loose(task).items():
            out.write(name, read_span(side))
        note = key if self.keeps_keys else [item.identity, bool(item.label)]
        out.append(note, recordio.frame(header + data))
        return {"output": f"{self.stem}.rec", "key": key}

    def carry(self, out: Output, task: ApplyTask) -> None:
        if not isinstance(task.item, RecordItem):
            super().carry(out, task)
        elif self.keeps_keys:
            self.add(out, task, 0, b"")

    def hold_place(self, out: Output, task: ApplyTask) -> Row:
        if not self.keeps_keys or not isinstance(task.item, RecordItem):
            return {}
        with suppress(UnreadableError):
            return self.add(out, task, 0, task.item.read())
        key = int(task.name)
        out.append(key, recordio.frame(recordio.make_header(-1, key)))
        return {"output": f"{self.stem}.rec", "key": key}

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        with out.open(f"{self.stem}.rec") as records, out.open(f"{self.stem}.idx") as index:

            def write(key: int, record: bytes) -> None:
                index.write(b"%d\t%d\n" % (key, records.tell()))
                records.write(record)

            if self.keeps_keys:
                for part in parts:
                    for key, record in part.pieces():
                        write(key, record)
                    yield part.section("rows")
                return
            labels = {} if self.from_records else _labels(parts, out)
            yield from _number(parts, labels, write, records)


def _labels(parts: list[Part], out: Output) -> dict[Person, int]:
    """Keep the stored classes if float32 holds each one exactly, or else number all people anew."""
    people = dict.fromkeys((name, stored) for part in parts for (name, stored), _ in part.notes())
    whole = (re.fullmatch(r"(-?[0-9]{1,8})(\.0*)?", name) for name, stored in people if stored)
    numbers = [int(match[1]) for match in whole if match and abs(int(match[1])) <= 2**24]
    if len(set(numbers)) < len(people):
        numbers = list(range(len(people)))
        out.counts["renumbered"] += sum(stored for _, stored in people)
    table = {number: name for (name, _), number in zip(people, numbers, strict=True)}
    out.write(IDENTITIES, json.dumps(table, indent=0).encode())
    return dict(zip(people, numbers, strict=True))


def _number(
    parts: list[Part],
    labels: dict[Person, int],
    write: Callable[[int, bytes], None],
    records: BinaryIO,
) -> Iterator[bytes]:
    """Write record 0, the images from key 1, and each person's range."""

    def pair(key: int, first: int, end: int) -> bytes:
        return recordio.frame(recordio.make_header((first, end), key))

    write(0, pair(0, 0, 0))
    starts: dict[Person, int] = {}
    key, previous, in_blocks = 1, None, True
    for part in parts:
        # Keys are dense, so they are known only now. In a name, these quotes would be escaped.
        first, *rest = part.section("rows").split(b'"key":null')
        yield first
        for ((name, stored), record), after in zip(part.pieces(), rest, strict=True):
            person = name, stored
            in_blocks &= person == previous or person not in starts
            starts.setdefault(previous := person, key)
            if labels:  # the label follows the frame's two words and the flag
                record = record[:12] + struct.pack("<f", labels[person]) + record[16:]
            write(key, record)
            yield b'"key":%d%b' % (key, after)
            key += 1
    bounds = [*starts.values(), key] if in_blocks else [key]
    for offset, (start, end) in enumerate(itertools.pairwise(bounds)):
        write(key + offset, pair(key + offset, start, end))
    records.seek(0)
    records.write(pair(0, key, key + len(bounds) - 1))


SINKS = {"folder": Sink, "webdataset": WebDatasetSink, "recordio": RecordSink, "yolo": YoloSink}
