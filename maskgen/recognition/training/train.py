"""Train a model from photos: align, ask the teacher, learn, export."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from maskgen.files import check_output
from maskgen.jobs.progress import Progress, silent
from maskgen.models.cbam import checkpoint
from maskgen.models.cbam.onnx_export import export_onnx, require_onnx
from maskgen.recognition.settings import DataSettings, TrainSettings, check_together
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.distil.live import LiveTeacher
from maskgen.recognition.training.distil.teacher import Teacher, cached_targets, load_teacher
from maskgen.recognition.training.loop import SIGNED, History, Trainer, check_unused, read_history
from maskgen.recognition.training.parallel.processes import join
from maskgen.recognition.training.run import Run
from maskgen.recognition.training.samples import Samples


@dataclass(frozen=True)
class Trained:
    """What `train` made.

    Attributes:
        model: the checkpoint, for `load_model`.
        history: the losses, and the scores on held-out faces.
        crops: the aligned faces. Its `counts` say what became of the inputs.
    """

    model: Path
    history: History
    crops: Crops


def train(
    images: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    data: DataSettings | None = None,
    *,
    cache: str | Path | None = None,
    onnx: bool = False,
    compact: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    progress: Progress = silent,
) -> Trained:
    """Train on a folder per person, an archive, WebDataset shards or a record file.

    The same call again resumes. Under `torchrun`, every process makes this call.

    Args:
        images: the photos.
        out: a new or empty folder, or one from the same call.
        settings: the network, the optimiser and the masks.
        data: how faces are framed, and who they show.
        cache: keep the aligned crops here, where other runs can use them.
        onnx: also write `model.onnx`.
        compact: also write an 8-bit `compact.safetensors`.
        overwrite: replace files of these names that are not this command's earlier results.
        device: "auto", "cpu", "cuda" or "mps".
        jobs: processes that align and load the photos. None chooses by the cores.
        progress: called with a stage's name, the work done, its total and a note.

    Returns:
        The checkpoint's path, the losses and scores, and the crops.

    Example:
        trained = train("people", "run", TrainSettings(epochs=20, init="imagenet"))
        model = load_model(trained.model)
    """
    settings, data, out = settings or TrainSettings(), data or DataSettings(), Path(out)
    check_together(settings, data)
    if onnx:
        require_onnx()
    model = out / "model.safetensors"
    exports = [out / "compact.safetensors"] * compact + [out / "model.onnx"] * onnx
    run = Run(out, "train", settings, data)
    with join(device) as processes, processes.holding(run.folder):
        progress = silent if processes.rank else progress

        def prepare() -> tuple[Crops, Path | None, History | None]:
            if not (history := read_history(out)):
                check_unused(out, overwrite)
            for path in exports:
                check_output(path, "train", overwrite)
            teacher = settings.teacher and Teacher.load(settings.teacher, device)
            shared = Path(cache) if cache else None
            crops = run.align(Path(images), shared, jobs, progress, finished=bool(history))
            if not teacher or history or settings.live_teacher:
                return crops, None, history
            return crops, cached_targets(crops, teacher, jobs, progress), history

        crops, targets, history = processes.once(prepare)
        if history is None:
            live, size = None, settings.architecture.embedding
            if targets:
                size = np.load(targets, mmap_mode="r").shape[1]
            elif settings.teacher:
                live = LiveTeacher(
                    load_teacher(settings.teacher, device), settings, crops, processes.device
                )
                size = len(live.mean)
            used = replace(settings, architecture=replace(settings.architecture, embedding=size))
            trainer = Trainer(Samples(crops, used, targets), used, out, processes, jobs, live)
            processes.once(lambda: run.begin(crops))
            history = trainer.run(progress)
        if exports and not processes.rank:
            network, record = checkpoint.load(model)
            if compact:
                checkpoint.save(exports[0], network, record | SIGNED, compact=True)
            if onnx:
                export_onnx(network, exports[-1])
    return Trained(model, history, crops)
