"""Faces a second, with nothing else running."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cuda_checks.common import faces, write_people
from cuda_checks.distilling import LIVE
from cuda_checks.scoring import write_iresnet
from cuda_checks.training import fit
from maskgen.recognition import Architecture


def scoring_speed(device: str) -> str:
    import torch

    from maskgen.models.cbam.inference import Scorer
    from maskgen.models.cbam.network import Network

    network, rates = Network(Architecture(crop=None)), []
    batch = np.resize(faces(), (2048 if device == "cuda" else 8, 112, 112, 3))
    for half in False, True:
        scorer = Scorer(network, torch.device(device), half)
        scorer(batch)
        started = time.perf_counter()
        scorer(batch)
        rates.append(f"{len(batch) / (time.perf_counter() - started):,.0f} in {scorer.precision}")
    return ", ".join(rates)


def training_speed(device: str, out: str, **changes: Any) -> str:
    """Time whole runs of steps, with their loaders, once the first batches are used up."""
    batch, warm, steps = (256, 20, 40) if device == "cuda" else (4, 1, 2)
    times: list[float] = []

    def clock(stage: str, *_: Any) -> None:
        if stage == "training":
            times.append(time.perf_counter())
        if len(times) > warm + steps:
            raise KeyboardInterrupt

    if not (many := Path("many")).exists():
        write_people(many, 5 * batch // 4)
    changes |= {"architecture": Architecture(crop=None), "batch": batch, "epochs": 100}
    with suppress(KeyboardInterrupt):
        fit(device, out, many, holdout=0, cache="cache", jobs=None, progress=clock, **changes)
    return f"{batch * steps / (times[-1] - times[warm]):,.0f} {out}"


def speed(device: str) -> str:
    scoring = scoring_speed(device)
    runs = {"unmasked": {"mask_probability": 0}, "half masked": {}}
    runs["distilling"] = LIVE | {"teacher": write_iresnet("teacher.pth", 64)}
    training = ", ".join(training_speed(device, name, **own) for name, own in runs.items())
    return f"faces/s of a whole-face CBAM-ResNet50. Scoring: {scoring}. Training: {training}"
