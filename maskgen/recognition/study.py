"""Train every model of the cropping and attention study, on one split of one set of crops."""

from dataclasses import dataclass, replace
from pathlib import Path

from maskgen.errors import MaskgenError, SettingsError
from maskgen.recognition.crops import Crops
from maskgen.recognition.loop import Trainer, read_history
from maskgen.recognition.progress import Progress, silent
from maskgen.recognition.run import Run
from maskgen.recognition.samples import Samples
from maskgen.recognition.settings import DataSettings, StudySettings, TrainSettings
from maskgen.recognition.study_report import Results, Variant, plan, write_report
from maskgen.recognition.world import join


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


def _method(settings: TrainSettings, samples: Samples) -> str:
    network = replace(settings.architecture, attention="none").name
    start = {None: "random weights", "imagenet": "ImageNet weights"}.get(settings.init, "a file")
    limit = f", or {settings.minutes:g} minutes if that came first" if settings.minutes else ""
    epochs = f"{settings.epochs} epoch{'s' * (settings.epochs > 1)}"
    return (
        f"Accuracy (%) on {len(samples.held_out):,} held-out faces of "
        f"{len(samples.crops.people):,} people, after training on {len(samples.train):,}. Each "
        f"model is a {network}, trained once from {start} for {epochs}{limit}, "
        f"by {settings.optimizer.upper()} at {settings.rate:g} on a {settings.schedule} "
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
    tables = plan(study)
    cells = (cell for table in tables for row in table.rows.values() for cell in row.values())
    variants = list(dict.fromkeys(cell.variant for cell in cells))
    with join(device) as world:
        progress = silent if world.rank else progress
        run = world.once(lambda: Run(out, "study", shared, data))
        crops = world.once(
            lambda: run.align(Path(images), Path(cache) if cache else None, jobs, progress)
        )
        samples = Samples(crops, shared)
        if not len(samples.held_out):
            raise MaskgenError("no face is held out for testing: add photos, or raise --holdout")
        method = _method(shared, samples)

        def collect() -> Results:
            histories = {
                variant: read_history(out / "models" / variant.name) for variant in variants
            }
            return {variant: h.held_out[-1] for variant, h in histories.items() if h}

        results = world.once(collect)
        for number, variant in enumerate(variants, 1):
            if variant in results:
                continue
            own, folder = _settings_of(variant, shared), out / "models" / variant.name
            trainer = Trainer(Samples(crops, own), own, folder, world, jobs)
            world.once(lambda: run.begin(crops))
            stage = f"{number}/{len(variants)} {variant.name}"
            results[variant] = trainer.run(progress, stage, test_often=False).held_out[-1]
            world.once(lambda: write_report(out, tables, results, method))
        markdown = world.once(lambda: write_report(out, tables, results, method))
    return Studied(results, markdown, crops)
