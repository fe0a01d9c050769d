"""Compare training speed with masks drawn on the fly and with premade masks.

    python benchmarks/training_masks.py PEOPLE

PEOPLE has one folder per person; a few hundred photos are enough. Both runs train a CBAM-ResNet50
with the defaults of `maskgen train`, and every face is masked. They take turns of a few steps.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch

from maskgen.images import write_image
from maskgen.recognition import DataSettings, TrainSettings
from maskgen.recognition.training.cache import cached_crops
from maskgen.recognition.training.loop import Trainer
from maskgen.recognition.training.parallel.processes import Processes
from maskgen.recognition.training.samples import Samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=Path)
    parser.add_argument("--steps", type=int, default=4, help="in each turn")
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, processes = Path(name), Processes(torch.device("cpu"))
        always = TrainSettings(mask_probability=1, holdout=0, rate=0.001)
        crops = cached_crops(args.people, folder / "cache", DataSettings("hog"))
        live = Samples(crops, always)
        for index in map(int, live.train):
            pixels, person = live[index, 0, 0]
            write_image(folder / "premade" / str(person) / f"{index}.jpg", pixels)
        stored = cached_crops(folder / "premade", folder / "cache", DataSettings("aligned"))
        premade = Samples(stored, TrainSettings(mask_probability=0, holdout=0))
        ways = {"premade": premade, "on the fly": live}
        trainers = {
            way: Trainer(s, always, folder, processes, args.jobs) for way, s in ways.items()
        }
        batches = {way: trainer.batches() for way, trainer in trainers.items()}
        rates: dict[str, list[float]] = {way: [] for way in ways}
        for _ in range(args.turns + 1):  # the first turn warms up
            for way, trainer in trainers.items():
                start = time.perf_counter()
                for _ in range(args.steps):
                    trainer.step(*next(batches[way]))
                rates[way].append(args.steps * trainer.batch / (time.perf_counter() - start))
    medians = {way: statistics.median(found[1:]) for way, found in rates.items()}
    print(f"{torch.get_num_threads()} threads, {trainer.workers} loader processes, {trainer.dtype}")
    for way, rate in medians.items():
        print(f"{way:12} {rate:6.1f} faces/s  {rate / medians['premade']:.0%}")


if __name__ == "__main__":
    main()
