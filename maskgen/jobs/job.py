"""What a command hands to `run_job`, and what it gets back."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from maskgen.containers.items import Item, read_span
from maskgen.containers.recordio import RecordItem
from maskgen.errors import UnreadableError
from maskgen.images import decode
from maskgen.jobs.parts import Output, Part

_PROBLEMS_SHOWN = 5


@dataclass(slots=True)
class Task:
    """One input. It is small until its fingerprint is taken, and pickles."""

    item: Item
    name: str
    """Tells it from the run's other tasks, from one run to the next."""
    results: int = 1
    """How many images are made of it."""

    def details(self) -> object:
        """Return all that shapes its output, besides the run's settings and the item's bytes."""
        return None

    def fingerprint(self) -> int | str:
        """Return a checksum of all that shapes the output, or why the input cannot be read.

        The bytes stay in the item, so the job works on the very ones that were checked.
        """
        item, sample = self.item, self.item.sample or self.item
        try:
            data = item.read()
            sample.sides = tuple((extension, read_span(side)) for extension, side in sample.sides)
        except UnreadableError as error:
            return str(error)
        if isinstance(item, RecordItem):
            data = item.record().header + data
        else:
            item.data = data
        sides = [(extension, zlib.crc32(read_span(side))) for extension, side in sample.sides]
        return zlib.crc32(data, zlib.crc32(ascii((item.name, sides, self.details())).encode()))


class Job[AnyTask: Task]:
    """A command's own part of a run. It is pickled to the workers."""

    stage = ""
    """Its name in the progress reports."""
    packs = False
    """Its results are pieces of a few large files. If one input changes, all are made again."""
    cache = False
    """Several runs may use its folder, so each waits for the others."""
    threaded = False
    """It runs a library that takes every core, except in a fresh worker."""
    seal: str | None = None
    """A joined file that is taken away while the folder is unfinished."""

    def targets(self, task: AnyTask) -> Iterable[str]:
        """Name the files that a task may write, so that none of the user's is replaced."""
        return ()

    def check(self, task: AnyTask) -> None:
        """Raise `UnreadableError` if the input's bytes are of no use, as a half-copied photo's."""
        if task.item.is_image:
            decode(task.item.read())

    def work(self, tasks: list[tuple[AnyTask, Output]]) -> None:
        """Fill each task's output, in order."""
        raise NotImplementedError

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        """Put the parts' pieces together, and yield the lines of the manifest."""
        return (part.section("rows") for part in parts)

    def finish(self, manifest: Path, out: Output) -> None:
        """Write the files that derive from the whole manifest."""


@dataclass
class Summary:
    """What became of a run's inputs. There is one row for each input and variant.

    Attributes:
        manifest: None while the shares of a job array are not yet combined.
        counts: rows by status ("masked", "unmasked", "no_face", "unreadable"), and further tallies.
        problems: the first few unreadable inputs, with their reasons.
        missing: the shares of a job array that are not done for the inputs as they are now.
    """

    manifest: Path | None = None
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)

    def add(self, counts: Mapping[str, int], problems: list[str]) -> None:
        """Add further `counts` and `problems` to these."""
        for name, count in counts.items():
            self.counts[name] += count
        self.problems += problems[: _PROBLEMS_SHOWN - len(self.problems)]


def summarise(parts: Iterable[Part]) -> Summary:
    """Add up the counts and problems of shards."""
    summary = Summary()
    for header in filter(None, map(Part.header, parts)):
        summary.add(header["counts"], header["problems"])
    return summary
