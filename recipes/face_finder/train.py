"""One stage of training. It starts from the last stage's weights, and leaves usable ones."""

import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from face_finder.networks import Detector, Landmarker, export
from face_finder.samples import Canvases, CloseCrops, Crops
from maskgen.recognition.training.muon import Muon

KINDS = {
    "detector": (Detector, Canvases, 24),
    "landmarks": (Landmarker, Crops, 128),
    "polish": (Landmarker, CloseCrops, 128),
}
_WARM_UP, _REPORT = 60, 250


def _batch(samples: Canvases | Crops | CloseCrops, size: int) -> list[torch.Tensor]:
    columns = map(np.array, zip(*(samples.sample() for _ in range(size)), strict=True))
    return [torch.from_numpy(c.astype("f4") if c.dtype == float else c) for c in columns]


def train(run: Path, name: str, steps: int, rate: float, seed: int) -> None:
    """Train RUN/NAME.safetensors further, and export it as RUN/NAME.onnx."""
    kind, source, size = KINDS[name]
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network, weights = kind(), run / f"{name}.safetensors"
    first = run / "landmarks.safetensors" if name == "polish" and not weights.exists() else weights
    if first.exists():
        network.load_state_dict(load_file(first))
    network.to(memory_format=torch.channels_last)
    held_out = _batch(source(run, 0, held_out=True), 12 * size)
    samples = source(run, seed)
    matrices = [p for p in network.body.parameters() if p.ndim > 1]
    rest = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    optimiser = Muon(matrices, rest, rate, weight_decay=0.03, momentum=0.92)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARM_UP, 1, (1 - step / steps) / 0.8 + 0.005)
    )
    start, totals = time.monotonic(), Counter[str]()
    for step in range(1, steps + 1):
        losses = network.train().losses(*_batch(samples, size))
        network.zero_grad()
        sum(losses.values()).backward()
        optimiser.step()
        schedule.step()
        totals.update({key: loss.item() / _REPORT for key, loss in losses.items()})
        if step % _REPORT == 0 or step == steps:
            with torch.no_grad():
                unseen = network.eval().losses(*held_out)
            figures = (f"{key} {totals[key]:.3f} ({unseen[key]:.3f})" for key in totals)
            print(f"{step}, {time.monotonic() - start:.0f} s:", *figures, flush=True)
            totals.clear()
            save_file({k: v.contiguous() for k, v in network.state_dict().items()}, weights)
    export(network, run / f"{name}.onnx")
