"""How fast is the main face of an LFW photo found on one core, and in which runtime?

python benchmarks/finder_speed.py DATA --beside CHECKOUT
"""

import os
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import cv2
from peer import parser, row

from maskgen import read_image, sample_portrait
from maskgen.faces import networks

NETWORKS = "detector", "landmarks"
_SEARCH = """
import sys, time, pathlib, cv2, maskgen
cv2.setNumThreads(1)
photos = [maskgen.read_image(p) for p in sorted(pathlib.Path(sys.argv[1]).glob("*/*.jpg"))[3::8]]
maskgen.find_face(photos[0])
start = time.perf_counter()
for photo in photos:
    maskgen.find_face(photo)
print((time.perf_counter() - start) / len(photos) * 1000)
"""


def search_time(checkout: Path, images: Path) -> float:
    """Return the milliseconds that a checkout's `find_face` takes for a photo."""
    command = [sys.executable, "-c", _SEARCH, str(images)]
    environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output(command, cwd=checkout, env=environment))


def main() -> None:
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--beside", type=Path, required=True, help="a checkout of 0.2.0")
    given = arguments.parse_args()
    checkouts = Path(__file__).resolve().parents[1], given.beside.resolve()
    rounds = [[search_time(c, given.data / "lfw/images") for c in checkouts] for _ in range(3)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    row("`find_face`", f"{ours:.2f} ms", f"beside {theirs:.2f} ms", f"{theirs / ours:.2f}×")
    cv2.setNumThreads(1)
    pixels = cv2.resize(read_image(sample_portrait()), (64, 64))
    for runtime in networks.in_onnx_runtime, networks.in_opencv:
        loaded = [runtime((networks.WEIGHTS / f"{name}.onnx").read_bytes()) for name in NETWORKS]
        seconds = [min(timeit.repeat(partial(run, pixels), number=200)) / 200 for run in loaded]
        row(f"Both networks once, {runtime.__name__}", f"{sum(seconds) * 1000:.2f} ms")


if __name__ == "__main__":
    main()
