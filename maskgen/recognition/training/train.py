"""Train a model from photos: align, ask the teacher, learn, export."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from maskgen.jobs.progress import Progress, silent
from maskgen.models.cbam import checkpoint
from maskgen.models.cbam.onnx_export import export_onnx, require_onnx
from maskgen.recognition.settings import DataSettings, TrainSettings, check_together
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.loop import History, Trainer, read_history
from maskgen.recognition.training.processes import join
from maskgen.recognition.training.run import Run
from maskgen.recognition.training.samples import Samples
from maskgen.recognition.training.teacher import Teacher, cached_targets


@dataclass(frozen=True)
class Trained:
    """What `train` made."""

    model: Path
    """The checkpoint, for `load_model`."""
    history: History
    crops: Crops
    """Its `counts` say what became of the inputs."""


def train(
    images: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    data: DataSettings | None = None,
    *,
    cache: str | Path | None = None,
    onnx: bool = False,
    compact: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    progress: Progress = silent,
) -> Trained:
    """Train on a folder per person, an archive, WebDataset shards or a record file.

    The same call again resumes. Under `torchrun`, every process makes this call. `cache` keeps
    the aligned crops where other runs can use them. `onnx` also writes `model.onnx`, and `compact`
    an 8-bit `compact.safetensors`.

        trained = train("people", "run", TrainSettings(epochs=20, init="imagenet"))
        model = load_model(trained.model)
    """
    settings, data, out = settings or TrainSettings(), data or DataSettings(), Path(out)
    check_together(settings, data)
    if onnx:
        require_onnx()
    with join(device) as processes:
        progress = silent if processes.rank else progress

        def prepare() -> tuple[Run, Crops, Path | None, History | None]:
            run = Run(out, "train", settings, data)
            teacher = settings.teacher and Teacher.load(settings.teacher, device)
            crops = run.align(Path(images), Path(cache) if cache else None, jobs, progress)
            targets = cached_targets(crops, teacher, jobs, progress) if teacher else None
            return run, crops, targets, read_history(out)

        run, crops, targets, history = processes.once(prepare)
        if history is None:
            used = settings
            if targets:
                size = np.load(targets, mmap_mode="r").shape[1]
                used = replace(
                    settings, architecture=replace(settings.architecture, embedding=size)
                )
            trainer = Trainer(Samples(crops, used, targets), used, out, processes, jobs)
            processes.once(lambda: run.begin(crops))
            history = trainer.run(progress)
    model = out / "model.safetensors"
    if not processes.rank and (onnx or compact):
        network, record = checkpoint.load(model)
        if compact:
            checkpoint.save(out / "compact.safetensors", network, record, compact=True)
        if onnx:
            export_onnx(network, out / "model.onnx")
    return Trained(model, history, crops)
