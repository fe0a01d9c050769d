"""The commands that have no peer, and their functions, beside their floors. `speed.py` runs these.

A floor is the work that no program could avoid, timed in a running process on one core, or on
both for a network. So is the Python call, which therefore leaves out the imports.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from peer import MASKGEN, Bench, clock, row, timed

import maskgen
from maskgen.benchmark.metrics import compute_metrics
from maskgen.images import read_photo, write_image
from maskgen.recognition import DataSettings, TrainSettings, load_model
from maskgen.templates import find_templates


def report(
    name: str, words: Sequence[object], floor: float, call: Callable[[], object] | None = None
) -> None:
    seconds = [timed([*MASKGEN, *words]), *([clock(call)] if call else [])]
    row(name, f"{floor:.3f} s", *(f"{s:.2f} s ({s / floor:.1f})" for s in seconds))


def recode(paths: Sequence[Path]) -> float:
    return clock(lambda: [cv2.imencode(p.suffix, cv2.imread(str(p)))[0] for p in paths])


def sheets(bench: Bench) -> None:
    templates, sheet = list(find_templates(31).values()), bench.scratch / "sheet.jpg"
    gallery = clock(lambda: [cv2.imread(str(path)) for path in templates])
    report("`templates list`", ["templates", "list"], gallery)
    report("`templates sheet`", ["templates", "sheet", "-o", sheet], gallery)
    for name in "LFW", "12 megapixels":
        write_image(path := bench.new() / "photo.jpg", bench.pictures[name])
        report(
            f"`preview`, {name}",
            ["preview", path, "-o", f"{bench.new()}.jpg"],
            gallery + recode([path]),
        )
    mask = read_photo(templates[0])
    share = mask.opacity[..., None] / 255
    on_a_table = np.pad(mask.pixels * share + 70 * (1 - share), [(60, 60)] * 2 + [(0, 0)], "edge")
    for size in (800, 700), (3700, 3250):
        write_image(path := bench.new() / "mask.jpg", cv2.resize(np.uint8(on_a_table), size))
        words = ["templates", "add", path, "-o", bench.new()]
        report("`templates add`, {}×{}".format(*size), words, recode([path]))
    added = [bench.last / "mask.png"]
    report("`templates check`", ["templates", "check", *added], recode(added))


def some_pairs(bench: Bench, source: Path, count: int) -> Path:
    lines = [line for line in source.read_text().splitlines() if len(line.split()) > 2]
    (path := bench.new()).write_text("\n".join(lines[:: len(lines) // count]))
    return path


def benchmarks(bench: Bench) -> None:
    lfw, mlfw = bench.data / "lfw", bench.data / "mlfw"
    for person in sorted((lfw / "images").iterdir())[:200]:
        shutil.copytree(person, bench.scratch / "few" / person.name)
    for name, folder in ("200 people", bench.scratch / "few"), ("LFW", lfw / "images"):
        floor = clock(list, os.walk(folder))
        report(f"`make-pairs`, {name}", ["make-pairs", folder, "-o", bench.new()], floor)
    for count in 40, 6000:
        build(bench, some_pairs(bench, lfw / "pairs.txt", count), count)
    faces = np.stack([maskgen.read_image(path) for path in sorted(mlfw.glob("aligned/*.jpg"))])
    onnx = bench.data / "models/w600k_mbf_int8.onnx"
    for spec, count in ("reference", 40), ("reference", 1000), ("dlib", 200), (onnx, 200):
        score(spec, mlfw, some_pairs(bench, mlfw / "pairs_1000.txt", count), faces[: 2 * count])
    rng, count = np.random.default_rng(0), 10**6
    same, folds = rng.random(count) < 0.5, np.arange(count) * 10 // count
    scores = rng.normal(np.where(same, 0.4, 0.1), 0.15)
    ours, sort = (
        min(clock(*call) for _ in range(15))
        for call in ((compute_metrics, scores, same, folds), (np.sort, scores))
    )
    row("All metrics, a million pairs", f"{sort:.4f} s", "", f"{ours:.4f} s ({ours / sort:.1f})")


def build(bench: Bench, pairs: Path, count: int) -> None:
    lfw, out = bench.data / "lfw", bench.new()
    floor = recode((bench.photos * 2)[: 2 * count])
    report(
        f"`build-mlfw`, {count:,} pairs",
        ["build-mlfw", lfw, "--pairs", pairs, "-o", out],
        floor,
        lambda: maskgen.build_mlfw(lfw, bench.new(), pairs),
    )
    floor = clock(
        lambda: bench.new().write_bytes(b"".join(map(Path.read_bytes, out.glob("al*/*"))))
    )
    report(f"`export`, {count:,} pairs", ["export", out, "-o", f"{bench.new()}.bin"], floor)


def score(spec: str | Path, dataset: Path, pairs: Path, faces: np.ndarray) -> None:
    model = load_model(spec)
    faces = np.stack([cv2.resize(face, model.size) for face in faces])
    model(faces[:32])
    report(
        f"`eval-pairs`, {model.name}, {len(faces) // 2:,} pairs",
        ["eval-pairs", dataset, "--pairs", pairs, "--model", spec],
        clock(model, faces),
        lambda: maskgen.evaluate_pairs(dataset, load_model(spec), pairs),
    )


def bare_step() -> float:
    """Return the time of one training step of the default network, on a ready batch."""
    import torch

    from maskgen.models.cbam.inference import as_batch, half_precision
    from maskgen.recognition.training.loop import Learner

    cpu, settings = torch.device("cpu"), TrainSettings()
    learner = Learner(settings, 8).to(memory_format=torch.channels_last)
    optimizer, half = torch.optim.SGD(learner.parameters(), 0.1, 0.9), half_precision(cpu)
    faces = as_batch(torch.randint(256, (settings.batch, 112, 112, 3), dtype=torch.uint8), cpu)

    def step() -> None:
        with torch.autocast("cpu", half, enabled=bool(half)):
            loss = learner(faces, torch.arange(settings.batch) % 8)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return min(clock(step) for _ in range(4))


def training(bench: Bench) -> None:
    from maskgen.recognition import train

    step, quick = bare_step(), ["--aligned", "--epochs", 1, "--device", "cpu"]
    for steps in 20, 2:
        people = bench.new()
        for number, photo in enumerate(bench.photos[: 45 * steps]):  # a fifth is held out
            write_image(people / str(number % 9) / photo.name, bench.crop(photo))
        once = TrainSettings(epochs=1), DataSettings("aligned")
        report(
            f"`train`, {steps} steps",
            ["train", people, "-o", bench.new(), *quick],
            steps * step,
            lambda people=people, once=once: train(people, bench.new(), *once, device="cpu"),
        )
    words = ["study", people, "-o", bench.new(), "--part", "plain", *quick]
    report("`study`, 4 models of 2 steps", words, 4 * 2 * step)
    model = load_model("reference", "cpu")
    for count in 1, 90:
        paths = sorted(people.glob("*/*"))[:count]
        faces = np.stack(list(map(maskgen.read_image, paths)))
        floor = min(clock(model, faces) for _ in range(2))
        words = ["cam", *paths, "--aligned", "-o", bench.scratch / "cam.jpg"]
        report(f"`cam`, {count} of 90 faces", words, floor)
