"""Train one model of the study."""

from dataclasses import dataclass, replace
from pathlib import Path

from maskgen.jobs.progress import silent
from maskgen.recognition.settings import Protocol, TrainSettings
from maskgen.recognition.study.pdsn import discard_corrupted
from maskgen.recognition.study.pictures import Pictures
from maskgen.recognition.study.plan import Variant
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.loop import Trainer
from maskgen.recognition.training.parallel.processes import Processes


def settings_of(variant: Variant, shared: TrainSettings) -> TrainSettings:
    """Set what the study varies: attention, crop, head and masking."""
    architecture = replace(shared.architecture, attention=variant.attention, crop=variant.crop)
    head, masked = variant.trunk.head, float(variant.masked)
    return replace(shared, architecture=architecture, head=head, mask_probability=masked)


@dataclass(frozen=True)
class Models:
    """What the models of a study share. Outside torchrun, it pickles."""

    out: Path
    crops: Crops
    masked: Crops | None
    settings: TrainSettings
    protocol: Protocol
    processes: Processes

    def folder(self, variant: Variant) -> Path:
        return self.out / "models" / variant.name

    def file(self, variant: Variant) -> Path:
        return self.folder(variant) / "model.safetensors"

    def trainer(self, variant: Variant, jobs: int | None) -> Trainer:
        """Set up a model's training. For PDSN, its trunk must be finished."""
        own = settings_of(variant, self.settings)
        pictures = Pictures(self.crops, self.masked, own, self.protocol)
        own = replace(own, seed=own.seed + variant.repeat)
        if variant.head == "pdsn":
            own = replace(
                own,
                architecture=replace(own.architecture, flatten=True),
                init=str(self.file(variant.trunk)),
                epochs=max(own.epochs // 2, 1),
                rate=own.peak_rate / 10,
            )
        trainer = Trainer(pictures, own, self.folder(variant), self.processes, jobs)
        if variant.head == "pdsn":
            discard_corrupted(trainer, pictures)
        return trainer

    def train_alone(self, chain: list[Variant]) -> None:
        """Train models in turn, within this one process."""
        for variant in chain:
            self.trainer(variant, 1).run(silent, test_often=False)
