"""Time `build-mlfw` against the peer, `eval-pairs` against its model, metrics against a sort."""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from peer import MASKGEN, copy_photos, parser, row, time_peer, timed

from maskgen.benchmark.metrics import compute_metrics
from maskgen.images import read_image
from maskgen.recognition import load_model

PEER_PHOTOS = 1200


def building(data: Path, peer: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours = timed([*MASKGEN, "build-mlfw", data / "lfw", "-o", Path(scratch, "built")])
        photos = sorted((data / "lfw/images").glob("*/*.jpg"))[:PEER_PHOTOS]
        theirs = time_peer(peer, copy_photos(photos, Path(scratch, "peer")))
    against = f"MaskTheFace on {PEER_PHOTOS:,} photos: {theirs:.1f} s"
    row(
        "`build-mlfw`, 12,000 images in both sizes",
        f"{ours:.1f} s",
        against,
        f"{ours / theirs:.2f}",
    )


def scoring(data: Path) -> None:
    path, pairs = data / "models/w600k_mbf_int8.onnx", data / "mlfw/pairs_1000.txt"
    ours = timed([*MASKGEN, "eval-pairs", data / "mlfw", "--pairs", pairs, "--model", path])
    faces = np.stack([read_image(file) for file in sorted((data / "mlfw/aligned").glob("*.jpg"))])
    model = load_model(path)
    model(faces[:16])
    start = time.perf_counter()
    model(faces)
    alone = time.perf_counter() - start
    against = f"the model alone, on decoded faces: {alone:.1f} s"
    row(f"`eval-pairs`, {len(faces):,} images", f"{ours:.1f} s", against, f"{ours / alone:.2f}")


def metrics(count: int = 10**6) -> None:
    rng = np.random.default_rng(0)
    same, folds = rng.random(count) < 0.5, np.arange(count) * 10 // count
    scores = rng.normal(np.where(same, 0.4, 0.1), 0.15)

    def best(function: object) -> float:
        return 1000 * min(timeit.repeat(function, number=1, repeat=15))

    ours, sort = best(lambda: compute_metrics(scores, same, folds)), best(lambda: np.sort(scores))
    against = f"`numpy.sort` of the float64 scores: {sort:.1f} ms"
    row(f"All metrics, {count:,} pairs", f"{ours:.1f} ms", against, f"{ours / sort:.2f}")


def main() -> None:
    options = parser(__doc__).parse_args()
    row("Job", "Time", "Compared with", "Ratio")
    print("|---" * 4 + "|")
    building(options.data, options.peer)
    scoring(options.data)
    metrics()


if __name__ == "__main__":
    main()
