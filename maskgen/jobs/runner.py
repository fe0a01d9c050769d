"""The one runner: survey the folder, do the shards that are missing, and join them."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from maskgen.errors import MaskgenError, UnreadableError
from maskgen.files import atomic
from maskgen.jobs.earlier import Earlier, Place, list_parts, present
from maskgen.jobs.folder import RunFolder
from maskgen.jobs.job import Job, Summary, Task, summarise
from maskgen.jobs.manifest import MANIFEST, dump_row
from maskgen.jobs.parts import Entry, Output, Part, PartWriter, read_entries
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.settings import Execution
from maskgen.jobs.workers import parallel_map

SHARD_RESULTS = 128
SHARD_BYTES = 2**21

_RESUME = "What was finished is kept: run the same command again to resume"


def run_job[AnyTask: Task](
    folder: RunFolder,
    job: Job[AnyTask],
    tasks: Callable[[], Iterable[AnyTask]],
    execution: Execution,
    progress: Progress = silent,
) -> Summary:
    """Make `folder` what a fresh run of `job` would make it, or refuse before changing it.

    `tasks` lists the inputs in a fixed order, each time it is called. An input that cannot be read
    keeps the output that it has, and is tried again by the next run.
    """
    index, count = execution.shard or (0, 1)
    with folder.lock(shared=count > 1, wait=job.cache):
        earlier = Earlier(folder, job.packs)
        if summary := _unchanged(earlier, job, tasks()):
            if count == 1:
                folder.finish()
            return summary
        plan = _survey(earlier, job, tasks(), index % count, count)
        folder.start()
        if job.seal:
            (folder.path / job.seal).unlink(missing_ok=True)
        _work(earlier, job, tasks(), plan, execution, progress)
        summary = plan.summary()
        if count == 1:
            return _join(earlier, job, plan)
    # Each share looks only once it has let go, so the last one finds the parts and the lock free.
    if not (missing := plan.gather(folder, count)):
        with folder.try_lock(mark=False) as locked:
            if locked and list_parts(folder):
                return _join(earlier, job, plan)
    if not list_parts(folder) and (plan.total or not missing):  # another has joined them since
        summary.manifest = folder.manifest
    else:
        summary.missing = missing
    return summary


def _shards[AnyTask: Task](tasks: Iterable[AnyTask]) -> Iterator[tuple[str, list[AnyTask]]]:
    """Group tasks in order. A shard's name changes when one of its inputs may have."""
    remaining = iter(tasks)
    for number in itertools.count():
        shard, stamps, results, size = [], [], 0, 0
        for task in remaining:
            shard.append(task)
            item = task.item
            stamps.append((task.name, item.name, item.size, item.stamp, task.details()))
            results, size = results + task.results, size + item.size
            for _, side in item.sides:
                size += len(side) if isinstance(side, bytes) else side.size
            if results >= SHARD_RESULTS or size >= SHARD_BYTES:
                break
        if not shard:
            return
        yield f"{number}-{hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16]}", shard


@dataclass
class _Plan:
    """A run's shards in order, without their tasks."""

    parts: dict[str, Part | None] = field(default_factory=dict)
    pending: set[str] = field(default_factory=set)
    total: int = 0
    """The tasks of this share."""
    resumed: int = 0

    def summary(self) -> Summary:
        summary = summarise(filter(None, self.parts.values()))
        summary.add({"resumed": self.resumed}, [])
        return summary

    def gather(self, folder: RunFolder, count: int) -> list[int]:
        """Take in the other shares' parts if all are there, or else return the missing shares."""
        found = list_parts(folder)
        parts = {name: own or found.get(name, [None])[-1] for name, own in self.parts.items()}
        missing = {n % count for n, part in enumerate(parts.values()) if not part}
        if not missing:
            missing = {n % count for n, p in enumerate(parts.values()) if p and not p.is_done()}
        if not missing:
            self.parts = parts
        return sorted(missing)


def _fingerprint[AnyTask: Task](
    folder: RunFolder, job: Job[AnyTask], task: AnyTask, earlier: list[Entry]
) -> int | str:
    """Take a fingerprint. An input that gave an output and is now damaged counts as unread."""
    now, good = task.fingerprint(), (e for e in earlier if "unreadable" not in e.counts)
    changed = isinstance(now, int) and all(entry.fingerprint != now for entry in earlier)
    if changed and any(present(folder.path, entry.outputs) for entry in good):
        try:
            job.check(task)
        except UnreadableError as error:
            return str(error)
    return now


def _count_unread(summary: Summary, task: Task, reason: object) -> None:
    counts = {"unreadable": task.results, "outputs_kept": task.results}
    summary.add(counts, [f"{task.item.name}: {reason}"])


def _unchanged[AnyTask: Task](
    earlier: Earlier, job: Job[AnyTask], tasks: Iterable[AnyTask]
) -> Summary | None:
    """Report on a finished folder whose files are whole, and made from these very inputs."""
    if earlier.parts or not earlier.ledger.exists():
        return None
    folder, summary = earlier.folder, Summary(earlier.folder.manifest)
    entries = (entry for _, entry in read_entries(earlier.ledger))
    for task in tasks:
        entry = next(entries, None)
        if not entry or entry.name != task.name or not entry.is_whole(folder.path):
            return None
        now = _fingerprint(folder, job, task, [entry])
        if now == entry.fingerprint:
            summary.add(entry.counts | {"kept": task.item.is_image}, entry.problems)
        elif (type(entry.fingerprint), type(now)) == (int, str) and (job.packs or entry.files):
            _count_unread(summary, task, now)
        else:
            return None
    joined = next(entries, None)
    return summary if joined and joined.name is None and joined.is_whole(folder.path) else None


def _survey[AnyTask: Task](
    earlier: Earlier, job: Job[AnyTask], tasks: Iterable[AnyTask], share: int, count: int
) -> _Plan:
    """Find what is left to do, and refuse a run that would replace or lose something."""
    plan, folder = _Plan(), earlier.folder
    in_use = any(path != folder.state for path in folder.path.iterdir())
    earlier.check_free([] if job.cache else [MANIFEST])
    for number, (name, shard) in enumerate(_shards(tasks)):
        plan.parts[name] = None
        if number % count == share:
            plan.total += len(shard)
            last = earlier.parts.get(name, [None])[-1]
            if last and last.is_done(retry=True):
                plan.parts[name] = last
                plan.resumed += len(shard)
            else:
                plan.pending.add(name)
        for task in shard if in_use else ():
            places = earlier.places(task.name)
            if name in plan.pending:
                earlier.check_free(job.targets(task))
                if job.packs and (entries := [place.entry() for place in places]):
                    _check_not_lost(folder, task, _fingerprint(folder, job, task, entries), entries)
    earlier.check_none_removed()
    if not (job.cache or folder.overwrite):
        earlier.check_none_edited()
    return plan


def _check_not_lost(folder: RunFolder, task: Task, now: int | str, entries: list[Entry]) -> None:
    """Refuse to pack a file anew without an input that it holds."""
    for entry in entries if isinstance(now, str) else ():
        if isinstance(entry.fingerprint, int) and (output := present(folder.path, entry.outputs)):
            raise MaskgenError(
                f"{task.name} cannot be read ({now}), and making {folder.path / output} anew "
                "would lose it: restore that input, or choose another output folder"
            )


class _Shard[AnyTask: Task](NamedTuple):
    name: str
    tasks: list[tuple[AnyTask, list[Place]]]


def _work[AnyTask: Task](
    earlier: Earlier,
    job: Job[AnyTask],
    tasks: Iterable[AnyTask],
    plan: _Plan,
    execution: Execution,
    progress: Progress,
) -> None:
    def report(note: str = "") -> None:
        progress(job.stage, done, plan.total, note)

    shards = (
        _Shard(name, [(task, earlier.places(task.name)) for task in shard])
        for name, shard in _shards(tasks)
        if name in plan.pending
    )
    done, count = plan.resumed, len(plan.pending)
    report()
    worker, todo = _Worker(earlier.folder, job), itertools.islice(shards, count)
    results = parallel_map(worker, todo, count, execution, report, job.threaded)
    try:
        for part, size in results:
            plan.parts[part.shard] = part
            done += size
            report()
    except MaskgenError as error:
        raise type(error)(f"{error}. {_RESUME}") from error
    finally:
        results.close()  # the workers stop before the lock is let go
    if done < plan.total:
        raise MaskgenError(f"the inputs changed during the run. {_RESUME}")


@dataclass(frozen=True)
class _Worker[AnyTask: Task]:
    folder: RunFolder
    job: Job[AnyTask]

    def __call__(self, shard: _Shard[AnyTask]) -> tuple[Part, int]:
        writer, summary = PartWriter(self.folder.state), Summary()
        with writer.writing():
            steps, todo = [], []
            for task, places in shard.tasks:
                found, out = [(place, place.entry()) for place in places], Output(writer)
                now = _fingerprint(self.folder, self.job, task, [entry for _, entry in found])
                steps.append((task, now, out, kept := self._keep(task, now, found, out)))
                if not kept:
                    todo.append((task, out))
            self.job.work(todo)
            for task, now, out, kept in steps:
                entry, rows = kept or out.entry(task.name, now)
                writer.add(entry, rows)
                if kept and entry.fingerprint != now:
                    _count_unread(summary, task, now)
                else:
                    summary.add(entry.counts, entry.problems)
                    summary.counts["kept"] += bool(kept) and task.item.is_image
            unread = any(isinstance(now, str) for _, now, _, _ in steps)
            tally = {"counts": +summary.counts, "problems": summary.problems}
            return writer.save(shard.name, unread=unread, **tally), len(steps)

    def _keep(
        self, task: Task, now: int | str, found: list[tuple[Place, Entry]], out: Output
    ) -> tuple[Entry, bytes] | None:
        """Return the earlier result that stands: of the same input, or of one now unreadable."""
        if self.job.packs:
            _check_not_lost(self.folder, task, now, [entry for _, entry in found])
            return None
        folder = self.folder.path
        if isinstance(now, str):
            found = [(place, entry) for place, entry in found if present(folder, entry.files)]
            found.sort(key=lambda pair: not pair[1].is_whole(folder))
        else:
            found = [(p, e) for p, e in found if e.fingerprint == now and e.is_whole(folder)]
        for place, entry in found:
            if (rows := place.intact_rows(entry)) is not None:
                return entry, rows
            if isinstance(now, str):  # its rows are lost, but its files need not be
                out.files |= entry.files
        return None


def _join[AnyTask: Task](earlier: Earlier, job: Job[AnyTask], plan: _Plan) -> Summary:
    folder, summary = earlier.folder, plan.summary()
    parts, writer = list(filter(None, plan.parts.values())), PartWriter(folder.state)
    with writer.writing():
        out = Output(writer)
        with out.open(MANIFEST) as manifest:
            manifest.writelines(job.join(parts, out))
        job.finish(folder.state / manifest.name, out)
        if not job.cache:
            earlier.check_free(out.files)
        entry, rows = out.entry(None, 0)
        writer.add(entry, rows)
        joined = writer.save("joined")
    summary.add(entry.counts | {"removed": earlier.sweep([*parts, joined])}, [])
    with atomic(earlier.ledger, folder.state) as temporary, temporary.open("wb") as file:
        file.writelines(part.section("entries") for part in parts)
        file.write(dump_row(entry))
    folder.finish()
    summary.manifest = folder.manifest
    return summary
