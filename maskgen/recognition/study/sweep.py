"""Train every model of the cropping and attention study, on one split of one set of crops."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from maskgen.errors import MaskgenError, SettingsError
from maskgen.files import check_output, read_text, write_bytes
from maskgen.jobs.progress import Progress, silent
from maskgen.recognition.settings import DataSettings, StudySettings, TrainSettings
from maskgen.recognition.study.report import REPORT_FILES, Results, Variant, plan, write_report
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.loop import Trainer, check_unused, read_history
from maskgen.recognition.training.parallel.processes import join
from maskgen.recognition.training.run import Run
from maskgen.recognition.training.samples import Samples

_ASKED = "parts.json"


@dataclass(frozen=True)
class Studied:
    """What `run_study` found."""

    results: Results
    markdown: str
    crops: Crops


def _settings_of(variant: Variant, shared: TrainSettings) -> TrainSettings:
    architecture = replace(shared.architecture, attention=variant.attention, crop=variant.crop)
    return replace(
        shared, architecture=architecture, head=variant.head, mask_probability=float(variant.masked)
    )


def _variants(study: StudySettings) -> list[Variant]:
    rows = (row for table in plan(study) for row in table.rows.values())
    return list(dict.fromkeys(cell.variant for row in rows for cell in row.values()))


def _with_earlier(study: StudySettings, path: Path) -> StudySettings:
    """Add the parts and crops of the folder's earlier commands, so that their tables stay."""
    if not path.exists():
        return study
    try:
        earlier = StudySettings(**json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise MaskgenError(f"{path} is damaged: delete it") from error
    both = earlier, study
    crops = {crop for each in both if "cropping" in each.parts for crop in each.crops}
    parts = dict.fromkeys(part for each in both for part in each.parts)
    return StudySettings(tuple(parts), tuple(sorted(crops)))


def _method(settings: TrainSettings, samples: Samples) -> str:
    network = replace(settings.architecture, attention="none").name
    start = {None: "random weights", "imagenet": "ImageNet weights"}.get(settings.init, "a file")
    limit = f", or {settings.minutes:g} minutes if that came first" if settings.minutes else ""
    epochs = f"{settings.epochs} epoch{'s' * (settings.epochs > 1)}"
    return (
        f"Accuracy (%) on {len(samples.held_out):,} held-out faces of "
        f"{len(samples.crops.people):,} people, after training on {len(samples.train):,}. Each "
        f"model is a {network}, trained once from {start} for {epochs}{limit}, "
        f"by {settings.optimizer.upper()} at {settings.peak_rate:g} on a {settings.schedule} "
        f"schedule, with batch {settings.batch} and seed {settings.seed}. "
        "In brackets are the paper's figures, "
        "for 150 people of CASIA-WebFace.\n\nCase 1 trains and tests on masked faces. Case 2 "
        "trains masked and tests clean, case 3 trains clean and tests masked, and case 4 is clean."
    )


def run_study(
    images: str | Path,
    out: str | Path,
    study: StudySettings | None = None,
    settings: TrainSettings | None = None,
    data: DataSettings | None = None,
    *,
    cache: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    progress: Progress = silent,
) -> Studied:
    """Train what `study` needs and `out` lacks, and write the tables after each model.

    The study sets each model's attention, crop, head and masking. `settings` gives the rest.
    """
    study, data, out = study or StudySettings(), data or DataSettings(), Path(out)
    shared = _settings_of(Variant("none", None, False), settings or TrainSettings())
    if shared.teacher:
        raise SettingsError("the study learns from labels, not from a teacher")
    if data.framing == "whole" and set(study.parts) != {"plain"}:
        raise SettingsError("whole images cannot be masked or cropped: add --part plain")
    run = Run(out, "study", shared, data)
    with join(device) as processes, processes.holding(run.folder):
        whole = processes.once(lambda: _with_earlier(study, out / _ASKED))
        tables, variants = plan(whole), _variants(study)
        progress = silent if processes.rank else progress
        crops = processes.once(
            lambda: run.align(Path(images), Path(cache) if cache else None, jobs, progress)
        )
        samples = Samples(crops, shared)
        if not len(samples.held_out):
            raise MaskgenError("no face is held out for testing: add photos, or raise --holdout")
        method = _method(shared, samples)

        def collect() -> Results:
            histories = {
                variant: read_history(out / "models" / variant.name) for variant in _variants(whole)
            }
            for variant in (variant for variant, history in histories.items() if not history):
                check_unused(out / "models" / variant.name, overwrite)
            for name in () if any(histories.values()) else REPORT_FILES:
                check_output(out / name, "study", overwrite)
            return {variant: h.held_out[-1] for variant, h in histories.items() if h}

        def begin() -> None:
            run.begin(crops)
            write_bytes(out / _ASKED, json.dumps(asdict(whole)).encode())

        results = processes.once(collect)
        if results:
            processes.once(begin)
        for number, variant in enumerate(variants, 1):
            if variant in results:
                continue
            own, folder = _settings_of(variant, shared), out / "models" / variant.name
            trainer = Trainer(Samples(crops, own), own, folder, processes, jobs)
            processes.once(begin)
            stage = f"{number}/{len(variants)} {variant.name}"
            results[variant] = trainer.run(progress, stage, test_often=False).held_out[-1]
            processes.once(lambda: write_report(out, tables, results, method))
        markdown = processes.once(lambda: write_report(out, tables, results, method))
    return Studied(results, markdown, crops)
