"""Mask a whole collection: plan the run, do it in parallel, and finish the folder."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from maskgen.containers.sources import Source, find_sources
from maskgen.dataset.job import ApplyJob, count_row
from maskgen.dataset.labels import write_coco
from maskgen.dataset.settings import ApplySettings, Execution
from maskgen.dataset.sinks import SINKS, Sink
from maskgen.dataset.tasks import Task, make_tasks
from maskgen.errors import MaskgenError, SettingsError, UnreadableError
from maskgen.jobs.folder import Part, RunFolder, Tally, check_apart, problems
from maskgen.jobs.manifest import ManifestIndex, read_manifest, rows_at
from maskgen.jobs.runner import Plan, Progress, Shard, cut_shards, run_shards
from maskgen.jobs.stored import check_manifest
from maskgen.masking.masker import Masker

_DEFAULTS = ApplySettings()
_HERE = Execution()


@dataclass(frozen=True)
class Summary:
    """What became of a run's inputs. There is one row for each input and variant."""

    manifest: Path | None
    """None while other shares of a job array are still to come."""
    counts: Counter[str]
    """Rows by status ("masked", "unmasked", "no_face", "unreadable"), and further tallies."""
    problems: list[str]
    """The first few unreadable inputs, with their reasons."""


def mask_dataset(
    inputs: str | Path | Iterable[str | Path],
    out: str | Path,
    settings: ApplySettings = _DEFAULTS,
    *,
    landmarks: str | Path | None = None,
    execution: Execution = _HERE,
    progress: Progress | None = None,
) -> Summary:
    """Mask files, folders, archives or containers into `out`, as `maskgen apply` does.

    `landmarks` is an earlier run's manifest, whose faces are reused. Calling it again resumes.

    >>> import tempfile
    >>> from maskgen import sample_portrait
    >>> with tempfile.TemporaryDirectory() as out:
    ...     mask_dataset(sample_portrait(), out, ApplySettings(variants=2)).counts["masked"]
    2
    """
    sources = find_sources([inputs] if isinstance(inputs, str | Path) else inputs)
    settings = _with_format(settings, sources)
    check_apart(Path(out), [source.path for source in sources])
    masker = Masker(settings.mask)
    masker.check()
    stored = None if landmarks is None else ManifestIndex(landmarks)
    if stored:
        check_manifest(stored.path)
    recorded = asdict(settings) | {
        "mask": masker.record(),
        "inputs": [source.path.name for source in sources],
        "landmarks_crc32": stored and _checksum(stored.path),
    }
    del recorded["seed"]
    folder = RunFolder(out, "apply", recorded, settings.seed)
    sink = SINKS[str(settings.format)](folder, settings.variants, sources)
    earlier = ManifestIndex(folder.manifest) if folder.manifest.exists() else None
    skipped: Counter[str] = Counter()

    def tasks(skipped: Counter[str]) -> Iterator[Task]:
        for task in make_tasks(sources, str(settings.format), skipped):
            task.stored = stored.offsets(task.name) if stored else None
            if earlier and settings.format == "folder":
                task.earlier = earlier.offsets(task.name)
            yield task

    def shards(listed: Iterable[Task]) -> Iterator[Shard[Task]]:
        return cut_shards(listed, Task.describe)

    if earlier and folder.is_finished and (settings.format != "folder" or execution.shard):
        return _confirm_finished(folder, earlier, tasks(skipped))
    plan = Plan.of(shards(_checked(tasks(skipped), sink, sources, stored, earlier)))
    same_search = bool(stored and folder.shares_setting(stored.path.parent, "find"))
    job = ApplyJob(settings, masker, sink, stored.path if stored else None, same_search)
    todo = shards(tasks(Counter()))
    resumed = run_shards(folder, job, todo, plan, execution, progress, job.preload)

    complete = not execution.shard or (
        all(map(folder.has_part, plan.sizes)) and folder.claim_finishing(execution.shard)
    )
    try:
        tally = folder.tally(plan.sizes if complete else plan.share(execution))
    except FileNotFoundError:  # another task of the job array has finished the folder
        return _confirm_finished(folder, ManifestIndex(folder.manifest), [])
    if complete:
        folder.write_manifest(sink.combine(folder.parts(plan.sizes)))
        if settings.labels:
            write_coco(folder.manifest, folder.state)
        folder.finish()
    counts = tally.counts + skipped + Counter(resumed=resumed)
    return Summary(folder.manifest if complete else None, counts, tally.problems)


def _with_format(settings: ApplySettings, sources: list[Source]) -> ApplySettings:
    if not sources:
        raise SettingsError("there are no inputs")
    kinds = {source.kind for source in sources}
    own = kinds.pop() if kinds in ({"recordio"}, {"webdataset"}) else "folder"
    settings = replace(settings, format=settings.format or own)
    if settings.labels and settings.format != "folder":
        raise SettingsError("labels refer to image files: add --format folder")
    return settings


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _checked(
    tasks: Iterable[Task],
    sink: Sink,
    sources: list[Source],
    stored: ManifestIndex | None,
    earlier: ManifestIndex | None,
) -> Iterator[Task]:
    """Pass the tasks on, and refuse a run that would do nothing or would lose something."""
    out, was_finished, photos = sink.folder.path, sink.folder.is_finished, 0
    for task in tasks:
        photos += task.item.is_image
        sink.check(task, photos)
        if was_finished and task.item.is_image and not task.earlier and not task.item.fault:
            for variant in range(sink.variants):
                if (target := out / sink.path(task, variant)).exists():
                    raise MaskgenError(f"{target} is not maskgen's and is in the way: move it")
        yield task
    if not photos:
        raise MaskgenError(f"there are no photos in {', '.join(str(s.path) for s in sources[:3])}")
    if stored and not stored.asked.any():
        raise MaskgenError(
            f"{stored.path} has no row for any of these photos: give the inputs of that run"
        )
    if earlier and type(sink) is Sink:
        for row in earlier.unasked():
            if row["output"] and (out / row["output"]).exists():
                raise MaskgenError(
                    f"{out} holds {row['output']}, whose source is no longer among the inputs: "
                    "delete that output, or choose another output folder"
                )


def _confirm_finished(folder: RunFolder, earlier: ManifestIndex, tasks: Iterable[Task]) -> Summary:
    """Report on a finished folder that cannot be added to, if its inputs are as they were."""
    changed = MaskgenError(
        f"{folder.path} is finished, but its inputs or outputs have changed since: "
        "choose another output folder"
    )
    photos = 0
    for task in (task for task in tasks if task.item.is_image):
        try:
            checksum = zlib.crc32(task.item.read())
        except UnreadableError:
            checksum = None
        rows = rows_at(earlier.path, earlier.offsets(task.name))
        if not any(row.get("crc32", checksum) == checksum for row in rows):
            raise changed
        photos += 1
    part, tally = Part(), Tally()
    for output, group in itertools.groupby(read_manifest(earlier.path), lambda row: row["output"]):
        if output and not (folder.path / output).exists():
            raise changed
        for row in group:
            count_row(part, row)
            tally.add(Counter([row["status"]]), problems([row]))
    counts = tally.counts + part.counts + Counter(resumed=photos)
    return Summary(folder.manifest, counts, tally.problems)
