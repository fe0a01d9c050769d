"""Mask a whole collection."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from maskgen.containers.sources import Source, find_sources
from maskgen.dataset.job import ApplyJob
from maskgen.dataset.settings import ApplySettings
from maskgen.dataset.sinks import SINKS
from maskgen.dataset.tasks import ApplyTask, make_tasks, validation_limit
from maskgen.errors import MaskgenError, SettingsError
from maskgen.jobs.folder import RunFolder, check_apart
from maskgen.jobs.job import Summary
from maskgen.jobs.parts import checksum
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.runner import run_job
from maskgen.jobs.settings import Execution
from maskgen.jobs.stored import StoredFaces
from maskgen.masking.masker import Masker

_DEFAULTS = ApplySettings()
_HERE = Execution()


def mask_dataset(
    inputs: str | Path | Iterable[str | Path],
    out: str | Path,
    settings: ApplySettings = _DEFAULTS,
    *,
    landmarks: str | Path | None = None,
    overwrite: bool = False,
    execution: Execution = _HERE,
    progress: Progress | None = None,
) -> Summary:
    """Mask files, folders, archives or containers into `out`, as `maskgen apply` does.

    Calling it again resumes, or catches up with inputs that have changed.

    Args:
        inputs: one path or several.
        out: a new or empty folder, or one from the same call.
        settings: all that decides the bytes of the result.
        landmarks: the faces: an earlier run's manifest, or a table or COCO file of boxes or points.
        overwrite: replace files in `out` that were edited, or that maskgen did not write.
        execution: where the work runs.
        progress: called with a stage's name, the inputs done, their total and a note.

    Returns:
        The manifest's path, and the counts of what became of the inputs.

    >>> import tempfile
    >>> from maskgen import sample_portrait
    >>> with tempfile.TemporaryDirectory() as out:
    ...     mask_dataset(sample_portrait(), out, ApplySettings(variants=2)).counts["masked"]
    2
    """
    paths = [inputs] if isinstance(inputs, str | Path) else inputs
    sources = find_sources(paths, settings.zip_encoding)
    settings = _with_format(settings, sources)
    check_apart(Path(out), [source.path for source in sources])
    masker = Masker(settings.mask)
    masker.check()
    stored = None if landmarks is None else StoredFaces(landmarks)
    too_few = stored and stored.only_subjects and settings.find.faces == "all"
    recorded = asdict(settings) | {
        "mask": masker.record(),
        "inputs": [source.path.name for source in sources],
        "landmarks_crc32": stored and checksum(stored.path),
    }
    del recorded["seed"], recorded["zip_encoding"]
    recorded["label_map"] = settings.label_map or "fabric"
    folder = RunFolder(out, "apply", recorded, settings.seed, overwrite=overwrite)
    sink = SINKS[str(settings.format)](settings.variants, sources)
    same_search = bool(stored and folder.shares_setting(stored.path.parent, "find"))
    skipped: Counter[str] = Counter()
    limit = validation_limit(sources, settings) if settings.labels else 0

    def tasks() -> Iterator[ApplyTask]:
        """List the inputs, and refuse those that would give nothing or that do not fit."""
        photos, passed_over = 0, Counter[str]()
        for task in make_tasks(sources, settings, limit, passed_over):
            photos += task.item.is_image
            sink.check(task, photos)
            found = stored.find(task.item, task.name) if stored else None
            task.stored = None if too_few else found
            yield task
        if not photos:
            names = ", ".join(str(source.path) for source in sources[:3])
            raise MaskgenError(f"there are no photos in {names}")
        if stored:
            stored.check_used()
        skipped.update(passed_over - skipped)

    job = ApplyJob(settings, masker, sink, bool(stored), same_search)
    summary = run_job(folder, job, tasks, execution, progress or silent)
    summary.counts = summary.counts + skipped
    return summary


def _with_format(settings: ApplySettings, sources: list[Source]) -> ApplySettings:
    if not sources:
        raise SettingsError("there are no inputs")
    kinds = {source.kind for source in sources}
    own = kinds.pop() if kinds in ({"recordio"}, {"webdataset"}) else "folder"
    settings = replace(settings, format=settings.format or own)
    if settings.labels and not settings.loose:
        raise SettingsError("labels refer to image files: add --format folder or yolo")
    return settings
