"""Time everything in `eval-pairs` but the model, on 6,000 pairs and all pairs of 10,000 images.

The times are CPU seconds in this process, so that they do not depend on the count of cores.
"""

import resource
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from peer import five_points, parser, row

from maskgen import Embedder, read_image
from maskgen.cli import main as maskgen
from maskgen.faces.align import align
from maskgen.images import write_image
from maskgen.models.registry import load_model

IMAGES = 10_000


def measure(name: str, model: Embedder, sample: int, words: Sequence[object]) -> None:
    """Run the command, with the model's answers prepared, and add the model's time for each face.

    The model is timed on `sample` of the faces, and the command gets random embeddings.
    """
    width, rng = model(np.zeros((1, 112, 112, 3), np.uint8)).shape[1], np.random.default_rng(0)
    kept: list[np.ndarray] = []
    sizes: list[int] = []

    def embed(faces: np.ndarray) -> np.ndarray:
        kept.extend([faces] * (sum(sizes) < sample))
        sizes.append(len(faces))
        return rng.random((len(faces), width), np.float32) - 0.5

    started = time.process_time()
    with (
        patch("maskgen.models.registry.load_models", return_value=[replace(model, embed=embed)]),
        patch("click.echo"),
    ):
        maskgen(["eval-pairs", *map(str, words), "--labels", "keep"], standalone_mode=False)
    rest, started = time.process_time() - started, time.process_time()
    timed = sum(len(model(faces)) for faces in kept)
    each = (time.process_time() - started) / timed
    inside, peak = each * sum(sizes), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    share = f"{rest / (rest + inside):.1%}"
    row(name, f"{sum(sizes):,}", f"{inside:.1f}", f"{rest:.1f}", share, f"{peak:.0f}")


def main() -> None:
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--sample", type=int, default=256, help="faces to time the model on")
    options = arguments.parse_args()
    lfw, model = options.data / "lfw", load_model(options.data / "models/w600k_mbf_int8.onnx")
    row("Job", "Faces", "Model, s", "All else, s", "Its share", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        files = [w for n in ("json", "report", "scores") for w in (f"--{n}", Path(scratch, n))]
        words = [lfw / "images", "--pairs", lfw / "pairs.txt", "--by", "fold", *files]
        measure("6,000 pairs of LFW photos, found and aligned", model, options.sample, words)

        points = list(five_points(options.data).items())
        for number in range(IMAGES):  # LFW's crops, and mirror images of the first of them
            turn, place = divmod(number, len(points))
            name, five = points[place]
            crop = align(read_image(lfw / "images" / name), five)[:, :: 1 - 2 * turn]
            write_image(Path(scratch, "crops", name).with_name(f"{number}.jpg"), crop.copy())
        words = [Path(scratch, "crops"), "--all-pairs", *files, "--overwrite"]
        measure(f"`--all-pairs`, {IMAGES:,} crops", model, options.sample, words)


if __name__ == "__main__":
    main()
