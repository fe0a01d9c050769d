"""The training loop, from aligned crops to a checkpoint. It can stop and resume at any step."""

import json
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from maskgen.errors import MaskgenError, SettingsError
from maskgen.files import check_output, read_text, signature, write_bytes
from maskgen.jobs.progress import Progress
from maskgen.jobs.workers import usable_cores
from maskgen.models.cbam import checkpoint
from maskgen.models.cbam.inference import half_precision
from maskgen.models.device import memory_format
from maskgen.recognition.plots import write_curves
from maskgen.recognition.settings import TrainSettings
from maskgen.recognition.training.distil.live import LiveTeacher
from maskgen.recognition.training.learner import Learner
from maskgen.recognition.training.muon import Muon
from maskgen.recognition.training.parallel.loader import explained, load
from maskgen.recognition.training.parallel.processes import Processes
from maskgen.recognition.training.parallel.replay import Replay
from maskgen.recognition.training.samples import Key, Samples
from maskgen.recognition.training.state import load_state, save_state

SAVE_SECONDS = 120
SIGNED = {"note": signature("train")}


@dataclass
class History:
    """How far a run has come, and what it measured on the way.

    Attributes:
        measure: what `clean` and `masked` hold.
        steps: those done.
        seconds: the time that they took.
        progress: the share of the run that is done.
        losses: rows of `epoch`, `loss` and `rate`.
        held_out: rows of `epoch`, `images`, `clean` and, where masks can be drawn, `masked`.
    """

    measure: str
    steps: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    losses: list[dict[str, float]] = field(default_factory=list)
    held_out: list[dict[str, float]] = field(default_factory=list)


def read_history(folder: Path) -> History | None:
    """Return the history of the run in `folder` if it has finished."""
    path = folder / "history.json"
    if not (path.exists() and (folder / "model.safetensors").exists()):
        return None
    try:
        history = History(**json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise MaskgenError(f"{path} is damaged: restore it, or use a new run folder") from error
    return history if history.progress >= 1 else None


def check_unused(folder: Path, overwrite: bool) -> None:
    """Refuse to train over files that no earlier training in this folder wrote."""
    if not (folder / "state.pt").exists():
        model = folder / "model.safetensors"  # saved before the other two
        for path in [model] if model.exists() else [folder / "curves.png", folder / "history.json"]:
            check_output(path, "train", overwrite)


class Trainer:
    """Trains one model into `folder`, going on from the state saved there if there is one."""

    @explained()
    def __init__(
        self,
        samples: Samples,
        settings: TrainSettings,
        folder: Path,
        processes: Processes,
        jobs: int | None,
        teacher: LiveTeacher | None = None,
    ) -> None:
        self.samples, self.settings, self.teacher = samples, settings, teacher
        self.folder, self.processes = folder, processes
        if settings.batch % processes.size or settings.batch < 2 * processes.size:
            raise SettingsError(
                f"a batch of {settings.batch} cannot be shared by {processes.size} processes: "
                f"make --batch-size a multiple of {processes.size}, at least {2 * processes.size}"
            )
        self.batch = min(settings.batch, len(samples.train) // processes.size * processes.size)
        if self.batch < 2 * processes.size:
            raise MaskgenError(f"{len(samples.train)} faces are too few to train on: add more")
        self.per_epoch = len(samples.train) // self.batch
        device = processes.device
        cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        # On a CPU the convolutions want every core, and one loader keeps up with eight of them.
        spare = cores // 8 if device.type == "cpu" else min(cores - 1, 16)
        self.workers = max(spare, 0) if jobs is None else jobs - 1
        self.dtype = half_precision(device) if settings.mixed_precision else None
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

        resuming = (folder / "state.pt").exists()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.learner = Learner(
                settings, len(samples.crops.people), teacher.channels if teacher else ()
            )
        if settings.init and not resuming:
            checkpoint.initialise(self.learner.network, settings.init)
        self.learner.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        self.optimizer = self._optimizer()
        self.history = History("cosine to the teacher" if settings.teacher else "accuracy (%)")
        self.parts = {"learner": self.learner, "optimizer": self.optimizer, "scaler": self.scaler}
        if resuming:
            self.history = load_state(folder / "state.pt", self.parts, History)
        self.model = processes.parallel(self.learner)
        alone = device.type == "cuda" and self.model is self.learner
        self.gradients = Replay(self._gradients) if alone else self._gradients

    def _optimizer(self) -> torch.optim.Optimizer:
        settings, parameters = self.settings, self.learner.parameters()
        shared: dict[str, Any] = {"lr": settings.peak_rate, "weight_decay": settings.weight_decay}
        if settings.optimizer == "muon":
            matrices = [each for each in self.learner.network.parameters() if each.ndim > 1]
            rest = [each for each in parameters if all(each is not other for other in matrices)]
            return Muon(matrices, rest, momentum=settings.momentum, batch=self.batch, **shared)
        # Fused SGD keeps an unset momentum if the scaler skips the first step, as it often does.
        unsafe = settings.optimizer == "sgd" and self.scaler.is_enabled()
        shared["fused"] = None if unsafe or self.processes.device.type == "mps" else True
        if settings.optimizer == "sgd":
            return torch.optim.SGD(parameters, momentum=settings.momentum, **shared)
        return torch.optim.AdamW(parameters, betas=(settings.momentum, 0.999), **shared)

    def _save(self) -> None:
        history, finished = self.history, self.history.progress >= 1
        if not finished:
            save_state(self.folder / "state.pt", self.parts, history)
        record = {"steps": history.steps, "faces": len(self.samples.train), "finished": finished}
        checkpoint.save(self.folder / "model.safetensors", self.learner.network, record | SIGNED)
        write_curves(self.folder / "curves.png", history.losses, history.held_out, history.measure)
        write_bytes(self.folder / "history.json", json.dumps(asdict(history), indent=1).encode())
        if finished:
            (self.folder / "state.pt").unlink(missing_ok=True)

    def _load(self, batches: Iterable[Sequence[Key]]) -> Iterator[Sequence[Tensor]]:
        return load(self.samples, batches, self.processes.device, self.workers)

    def batches(self) -> Iterator[Sequence[Tensor]]:
        """Yield the faces and targets of the steps that remain."""
        history, processes = self.history, self.processes
        for step, batch in enumerate(self._load(self._keys(history.steps)), history.steps):
            if self.teacher:
                seed = np.random.default_rng([self.settings.seed, step, processes.rank])
                yield self.teacher(batch[0], batch[1], int(seed.integers(2**63)), history.progress)
            else:
                yield batch

    def _keys(self, first_step: int) -> Iterator[list[Key]]:
        """Yield this process's share of each step. The order depends on the seed and epoch only."""
        settings, processes = self.settings, self.processes
        views = range(2 if settings.tie else 1)
        for epoch in range(first_step // self.per_epoch, settings.epochs):
            order = np.random.default_rng([settings.seed, epoch]).permutation(self.samples.train)
            for step in range(max(first_step - epoch * self.per_epoch, 0), self.per_epoch):
                share = order[step * self.batch :][: self.batch][processes.rank :: processes.size]
                yield [(int(index), epoch, view) for index in share for view in views]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(
            self.processes.device.type, self.dtype, enabled=self.dtype is not None
        )

    def _gradients(self, *batch: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        with self._autocast():
            loss = self.model(*batch)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def step(self, *batch: Tensor) -> Tensor:
        """Learn from one batch, and return its loss."""
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.rate_at(self.history.progress)
        loss = self.gradients(*batch)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    @torch.no_grad()
    def _test(self) -> None:
        processes, held_out = self.processes, self.samples.held_out
        if not len(held_out):
            return
        self.learner.eval()
        share: NDArray[np.integer] = held_out[processes.rank :: processes.size]
        row = {"epoch": self.history.steps / self.per_epoch, "images": len(held_out)}
        for view, name in enumerate(self.samples.conditions):
            batches = (
                [(int(index), None, view) for index in share[start : start + 64]]
                for start in range(0, len(share), 64)
            )
            total = 0.0
            for faces, targets in self._load(batches):
                batch = self.teacher(faces, targets) if self.teacher else (faces, targets)
                with self._autocast():
                    total += self.learner.score(*batch).sum().item()
            row[name] = processes.sum(total)[0] / len(held_out)
        self.history.held_out.append(row)
        self.learner.train()

    def _log(self, losses: list[Tensor]) -> None:
        history = self.history
        loss = self.processes.sum(torch.stack(losses).mean().item())[0] / self.processes.size
        if not math.isfinite(loss):
            raise MaskgenError(
                f"the loss is {loss} at step {history.steps}: use a lower --lr, in a new folder"
            )
        rate = self.optimizer.param_groups[0]["lr"]
        history.losses.append({"epoch": history.steps / self.per_epoch, "loss": loss, "rate": rate})
        losses.clear()

    @explained()
    def run(self, progress: Progress, stage: str = "training", test_often: bool = True) -> History:
        """Train to the end. The held-out faces are scored after each epoch, or just the last."""
        history, settings = self.history, self.settings
        started, saved = time.monotonic() - history.seconds, history.seconds
        total = self.per_epoch * settings.epochs
        every = max(self.per_epoch // 20, min(self.per_epoch, 5), total // 2000)
        losses: list[Tensor] = []
        progress(stage, history.progress, 1.0, "")
        for batch in self.batches():
            losses.append(self.step(*batch))
            history.steps += 1
            history.seconds = self.processes.agree(time.monotonic() - started)
            by_time = history.seconds / 60 / (settings.minutes or math.inf)
            by_steps = history.steps / total
            history.progress = min(max(by_steps, by_time), 1.0)
            finished = history.progress >= 1
            saving = finished or history.seconds - saved >= SAVE_SECONDS
            if saving or history.steps % every == 0:
                self._log(losses)
            if finished or (test_often and history.steps % self.per_epoch == 0):
                self._test()
            if saving:
                self.processes.once(self._save)
                saved = history.seconds
            progress(stage, history.progress, 1.0, self._note())
            if finished:
                break
        return history

    def _note(self) -> str:
        history = self.history
        words = [f"epoch {history.steps / self.per_epoch:.1f}"]
        words += [f"loss {row['loss']:.3f}" for row in history.losses[-1:]]
        for row in history.held_out[-1:]:
            words += [f"{name} {row[name]:.2f}" for name in self.samples.conditions]
        return ", ".join(words)
