"""Train every model of the cropping and attention study, on one split of one set of faces."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError, SettingsError
from maskgen.files import check_output, read_text, write_bytes
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.settings import Execution
from maskgen.jobs.workers import parallel_map
from maskgen.masking.augment import RandomMask
from maskgen.models.cbam import checkpoint
from maskgen.recognition.settings import DataSettings, Protocol, StudySettings, TrainSettings
from maskgen.recognition.study.models import Models, settings_of
from maskgen.recognition.study.plan import VERIFIER, Results, Variant, plan, variants
from maskgen.recognition.study.report import REPORT_FILES, write_report
from maskgen.recognition.study.verification import PairList, Verified
from maskgen.recognition.training.cache import cached_crops
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.loop import check_unused, read_history
from maskgen.recognition.training.parallel.processes import join
from maskgen.recognition.training.run import Run
from maskgen.recognition.training.samples import Samples

_ASKED, _VERIFIED = "parts.json", "verification.json"


@dataclass(frozen=True)
class Studied:
    """What `run_study` found."""

    results: Results
    markdown: str
    crops: Crops


@contextmanager
def _stored(path: Path) -> Iterator[Any]:
    try:
        yield json.loads(read_text(path))
    except (ValueError, TypeError) as error:
        raise MaskgenError(f"{path} is damaged: delete it") from error


def _with_earlier(study: StudySettings, path: Path) -> StudySettings:
    """Add what the folder's earlier commands asked for, so that their tables stay."""
    if not path.exists():
        return study
    with _stored(path) as values:
        earlier = StudySettings(**values)
    both = earlier, study
    crops = {crop for each in both if "cropping" in each.parts for crop in each.crops}
    seeds = [each.seeds for each in both if "headline" in each.parts]
    parts = dict.fromkeys(part for each in both for part in each.parts)
    return StudySettings(tuple(parts), tuple(sorted(crops)), max(seeds, default=1))


def _method(models: Models, samples: Samples) -> str:
    settings = models.settings
    network = replace(settings.architecture, attention="none").name
    starts = {None: "random weights", "imagenet": "ImageNet weights", "reference": "`reference`"}
    limit = f", or {settings.minutes:g} minutes if that came first" if settings.minutes else ""
    epochs = f"{settings.epochs} epoch{'s' * (settings.epochs > 1)}"
    return (
        f"Accuracy (%) on {len(samples.held_out):,} held-out faces of "
        f"{len(samples.crops.people):,} people, after training on {len(samples.train):,}. Each "
        f"model is a {network}, trained from {starts.get(settings.init, 'a file')} for "
        f"{epochs}{limit}, by {settings.optimizer.upper()} at {settings.peak_rate:g} on a "
        f"{settings.schedule} schedule, with batch {settings.batch} and seed {settings.seed}. "
        "A figure with ± is the mean and standard deviation of several seeds, on the same split. "
        "In brackets are the paper's figures, for 150 people of CASIA-WebFace."
    ) + (_masking(models) if samples.crops.has_landmarks else "")


def _masking(models: Models) -> str:
    protocol = models.protocol
    masks = "one mask" if protocol.fixed_masks else "a new mask in each epoch"
    lost = models.masked.counts["lost_under_mask"] if models.masked else 0
    return (
        f"\n\nA masked face has {masks}, drawn {'before' if protocol.mask_first else 'after'} it "
        f"is aligned. Faces are cut {'below their own eyes' if protocol.own_eyes else 'at one row'}"
        + f". Not found once masked, and so aligned by the bare face: {lost:,}"
        * bool(lost)
        + ".\n\nCase 1 trains and tests on masked faces. Case 2 "
        "trains masked and tests clean, case 3 trains clean and tests masked, and case 4 is clean."
    )


def _named(progress: Progress, what: str) -> Progress:
    return lambda stage, *rest: progress(f"{stage} {what}", *rest)


def _train(
    models: Models, wanted: list[Variant], jobs: int | None, parallel: int, progress: Progress
) -> Generator[None]:
    """Train the models, and yield whenever some are finished."""
    if parallel == 1:
        for number, variant in enumerate(wanted, 1):
            stage = f"{number}/{len(wanted)} {variant.name}"
            models.trainer(variant, jobs).run(progress, stage, test_often=False)
            yield
        return
    chains: dict[Variant, list[Variant]] = {}
    for variant in wanted:
        chains.setdefault(variant.trunk, []).append(variant)
    count, execution = len(chains), Execution(parallel)
    progress("training", 0, count, "")
    longest_first = sorted(chains.values(), key=len, reverse=True)
    done = parallel_map(models.train_alone, longest_first, count, execution, print, threaded=True)
    with closing(done):
        for number, _ in enumerate(done, 1):
            progress("training", number, count, "")
            yield


def run_study(
    images: str | Path,
    out: str | Path,
    study: StudySettings | None = None,
    settings: TrainSettings | None = None,
    data: DataSettings | None = None,
    protocol: Protocol | None = None,
    *,
    lfw: str | Path | None = None,
    cache: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    parallel: int = 1,
    progress: Progress = silent,
) -> Studied:
    """Train what `study` needs and `out` lacks, and write the tables after each model.

    The study sets each model's attention, crop, head and masking. `settings` gives the rest.
    `lfw` is a folder of bare photos with a pair list. `parallel` models are trained at once.
    """
    study, data, out = study or StudySettings(), data or DataSettings(), Path(out)
    shared = settings_of(Variant("none", None, False), settings or TrainSettings())
    protocol = protocol or Protocol()
    if shared.teacher:
        raise SettingsError("the study learns from labels, not from a teacher")
    if data.framing == "whole" and (lfw or set(study.parts) != {"plain"}):
        raise SettingsError("whole images cannot be masked or cropped: give only --part plain")
    pairs = PairList(Path(lfw)) if lfw else None
    run = Run(out, "study", shared, data, **({} if data.framing == "whole" else asdict(protocol)))
    mask = RandomMask(1, shared.mask, seed=shared.seed)
    with join(device) as processes, processes.holding(run.folder):
        if parallel > 1 and processes.size > 1:
            raise SettingsError("under torchrun the processes share each model: drop --parallel")
        whole = processes.once(lambda: _with_earlier(study, out / _ASKED))
        tables, first = plan(whole), [VERIFIER] if pairs else []
        progress = silent if processes.rank else progress

        def align() -> tuple[Crops, Crops | None, Crops | None]:
            crops = run.align(Path(images), Path(cache) if cache else None, jobs, progress)
            masked = listed = None
            place = crops.folder.parent
            if protocol.mask_first and crops.has_landmarks:
                named = _named(progress, "masked faces")
                masked = cached_crops(Path(images), place, data, jobs, named, mask=mask)
                if not np.array_equal(masked.records["photo"], crops.records["photo"]):
                    raise MaskgenError(f"{images} changed while it was aligned: run this again")
            if pairs:
                found, named = DataSettings(person="folder-name"), _named(progress, "pairs")
                listed = cached_crops(pairs.folder, place, found, jobs, named, mask=mask)
                pairs.places(listed)
            return crops, masked, listed

        crops, masked, listed = processes.once(align)
        models = Models(out, crops, masked, shared, protocol, processes)
        samples = Samples(crops, shared)
        if not len(samples.held_out):
            raise MaskgenError("no face is held out for testing: add photos, or raise --holdout")
        known = list(dict.fromkeys(first + variants(tables)))

        def collect() -> Results:
            histories = {variant: read_history(models.folder(variant)) for variant in known}
            return {variant: h.held_out[-1] for variant, h in histories.items() if h}

        def check() -> Results:
            results = collect()
            for variant in known:
                if variant not in results:
                    check_unused(models.folder(variant), overwrite)
            for name in () if results else REPORT_FILES:
                check_output(out / name, "study", overwrite)
            return results

        def begin() -> None:
            run.begin(crops)
            write_bytes(out / _ASKED, json.dumps(asdict(whole)).encode())

        def report() -> Studied:
            nonlocal pairs
            results, verified = collect(), None
            if pairs and listed and VERIFIER in results:
                embed = checkpoint.load_embedder(models.file(VERIFIER), device)
                found: Verified = pairs.verify(embed, listed, shared.seed)
                write_bytes(out / _VERIFIED, json.dumps(found).encode())
                pairs = None
            if (out / _VERIFIED).exists():
                with _stored(out / _VERIFIED) as values:
                    verified = dict(values)
            text = write_report(out, tables, results, verified, _method(models, samples))
            return Studied(results, text, crops)

        finished = processes.once(check)
        asked = [table for part in study.parts for table in plan(replace(study, parts=(part,)))]
        wanted = [v for v in dict.fromkeys(first + variants(asked)) if v not in finished]
        if processes.size > 1 and not finished:  # a batch that cannot be shared binds no folder
            models.trainer(wanted[0], jobs)
        processes.once(begin)
        with closing(_train(models, wanted, jobs, parallel, progress)) as training:
            for _ in training:
                processes.once(report)
        return processes.once(report)
