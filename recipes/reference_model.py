"""Train the small reference CBAM-ResNet50 from sources that allow redistribution.

    python recipes/reference_model.py FAIRFACE -o RUN

FAIRFACE is a folder of FairFace's 224×224 images with padding 0.25. The network starts from
ImageNet weights, and learns to give dlib's embedding of the unmasked face. The result is
RUN/reference.safetensors, with its card in RUN/MODEL_CARD.md. The same command again resumes.
Further options go to `maskgen train` in both stages, and override the recipe's.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from whitening import whiten

from maskgen import MaskgenError, read_image
from maskgen.containers.folders import list_images
from maskgen.files import atomic, read_text, write_bytes
from maskgen.jobs.manifest import dump_row
from maskgen.models.adapters.dlib_model import CHIP_POINTS, CHIP_SIZE
from maskgen.models.cbam import checkpoint
from maskgen.recognition import DataSettings, load_model
from maskgen.recognition.training.cache import cached_crops
from maskgen.recognition.training.crops import Crops

CHIP = 224
MOST_BYTES = 30_000_000
WHITENING_FACES = 4000
SHARED = {
    "--teacher": "dlib",
    # A FairFace chip covers only this much of an ArcFace crop. Untrimmed, the network would learn
    # on black borders, and then meet hair and background there.
    "--trim": "24,10",
    "--crop": "0.35",
    "--mask-probability": "0.7",
    "--face-jitter": "0.16",  # twice the usual range of heights
    "--distort": "",
    "--optimizer": "adamw",
    "--weight-decay": "0.05",
    "--schedule": "cosine",
    "--holdout": "0.01",
    "--epochs": "60",
}
# The tie shows each face twice, and so halves the faces seen in a minute. It is kept for the end.
STAGES = {
    "first": {"--init": "imagenet", "--rate": "0.001", "--batch": "48", "--minutes": "100"},
    "second": {"--rate": "0.0001", "--batch": "32", "--tie": "0.5", "--minutes": "20"},
}


def landmark_rows(folder: Path) -> Iterator[bytes]:
    """Give the five points that every chip shares, about which the finder fits the rest."""
    five = (np.asarray(CHIP_POINTS) * (CHIP / CHIP_SIZE)).tolist()
    for name in list_images(folder):
        try:
            image = read_image(folder / name)
        except MaskgenError:
            continue  # maskgen train reports it
        if image.shape[:2] != (CHIP, CHIP):
            raise MaskgenError(
                f"{folder / name} is not {CHIP}×{CHIP}: give FairFace's set with padding 0.25"
            )
        yield dump_row({"source": name, "faces": [{"landmarks": five}]})


def maskgen(*words: object) -> None:
    command = [str(word) for word in words]
    print("maskgen", shlex.join(command), flush=True)
    if status := subprocess.run([sys.executable, "-m", "maskgen", *command]).returncode:
        sys.exit(status)


def as_words(options: dict[str, str]) -> list[str]:
    return [word for pair in options.items() for word in pair if word]


def read_json(path: Path) -> Any:
    return json.loads(read_text(path))


def finish(trained: Path, crops: Crops, model: Path) -> None:
    """Whiten the embedding on training faces, and store the weights compactly."""
    chosen = np.random.default_rng(0).permutation(len(crops))[:WHITENING_FACES]
    embeddings = load_model(trained)(np.stack([crops.pixels(index) for index in chosen]))
    network, record = checkpoint.load(trained)
    whiten(network, torch.tensor(embeddings))
    record["steps"] = sum(read_json(model.parent / s / "history.json")["steps"] for s in STAGES)
    checkpoint.save(model, network, record, compact=True)
    if model.stat().st_size > MOST_BYTES:
        raise MaskgenError(f"{model} is larger than 30 MB")


def score(model: Path, dataset: Path, report: Path) -> str:
    """Return a row of the card's table, for this model and its teacher on the same pairs."""
    cells = []
    for name in model, "dlib":
        maskgen("eval-pairs", dataset, "--model", name, "--json", report)
        result = read_json(report)
        cells.append(f"{result['accuracy']:.2f} ± {result['standard_error']:.2f}")
    report.unlink()
    return f"| {dataset.resolve().name} | {result['pairs']:,} | {' | '.join(cells)} |\n"


def write_card(out: Path, model: Path, overrides: list[str], rows: list[str]) -> None:
    stages = ""
    for number, (stage, options) in enumerate(STAGES.items(), 1):
        history = read_json(out / stage / "history.json")
        own = shlex.join([*as_words(options), *overrides])
        stages += f"| {number} | `{own}` | {history['steps']:,} | {history['seconds'] / 60:.0f} |\n"
    held_out = "".join(
        f"On {row['images']:,} held-out FairFace faces, the mean cosine to the teacher, before "
        "whitening, is "
        f"{row['clean']:.3f} clean and {row['masked']:.3f} masked.\n\n"
        for row in history["held_out"][-1:]
    )
    table = "| Benchmark | Pairs | This model (% ± standard error) | dlib |\n|---|--:|--:|--:|\n"
    card = read_text(Path(__file__).with_name("model_card.md")).format(
        megabytes=model.stat().st_size / 1e6,
        faces=read_json(out / stage / "data.json")["counts"]["aligned"],
        stages=stages,
        options=shlex.join(as_words(SHARED)),
        accuracy=held_out + (table + "".join(rows) if rows else "No benchmark has been scored.\n"),
    )
    write_bytes(out / "MODEL_CARD.md", card.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("fairface", type=Path)
    parser.add_argument("--out", "-o", type=Path, required=True)
    parser.add_argument(
        "--score", type=Path, action="append", default=[], help="a benchmark for the card"
    )
    args, overrides = parser.parse_known_args()
    landmarks, model = args.out / "landmarks.jsonl", args.out / "reference.safetensors"
    print("Fitting the landmarks", flush=True)
    with atomic(landmarks) as temporary, temporary.open("wb") as file:
        file.writelines(landmark_rows(args.fairface))
    cache = args.out / "cache"
    inputs = [args.fairface, "--landmarks", landmarks, "--cache", cache]
    start: list[object] = []
    for stage, options in STAGES.items():
        words = [*as_words(SHARED | options), *overrides, *start]
        maskgen("train", *inputs, "-o", args.out / stage, *words)
        start = ["--init", args.out / stage]
    crops = cached_crops(args.fairface, cache, DataSettings(landmarks=landmarks))
    finish(args.out / stage / "model.safetensors", crops, model)
    rows = [score(model, dataset, args.out / "score.json") for dataset in args.score]
    write_card(args.out, model, overrides, rows)
    print(f"Card: {args.out / 'MODEL_CARD.md'}")


if __name__ == "__main__":
    try:
        main()
    except MaskgenError as error:
        sys.exit(f"Error: {error}")
