"""Does each mask cover what it should? Judged by LFW's independent five points.

python benchmarks/fit.py DATA
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from peer import MASKGEN, five_points, parser, row, timed

from maskgen.faces.align import align
from maskgen.images import read_image, write_image
from maskgen.jobs.manifest import read_manifest

# Whether each of the eyes, the nose tip and the mouth's corners must be covered.
WANTED = {
    "correct": [False, False, True, True, True],
    "below-nose": [False, False, False, True, True],
    "chin": [False] * 5,
}


def judge(out: Path, points: dict[str, np.ndarray], wear: str) -> list[str]:
    """Return the photos that fail. One with no mask fails."""
    failed = set(points)
    for entry in read_manifest(out):
        if entry["status"] == "masked":
            label = cv2.imread(str(out / entry["label"]), cv2.IMREAD_GRAYSCALE)
            five = points[entry["source"]]
            probes = np.vstack([five, five[3:].mean(axis=0)])
            if wear == "chin":  # it must lie on this face: below the mouth, along the face's axis
                probes[5] += 0.85 * (probes[5] - five[:2].mean(axis=0))
            x, y = np.clip(probes.round().astype(int), 0, len(label) - 1).T
            if list(label[y, x] >= 128) == [*WANTED[wear], True]:
                failed.remove(entry["source"])
    return sorted(failed)


def crops(images: Path, points: dict[str, np.ndarray], folder: Path) -> None:
    """Cut every eighth photo three ways, from the independent points."""
    for name in list(points)[1::8]:
        photo, five = read_image(images / name), points[name]
        aligned = align(photo, five)
        filling = align(photo, five, 224)[56:216, 32:192]  # brows to lower lip, cheek to cheek
        for kind, crop in (
            ("112×112", aligned),
            ("96×112", aligned[:, 8:104]),
            ("filling", filling),
        ):
            write_image(folder / kind / name, crop)


def main() -> None:
    data = parser(__doc__, peer=False).parse_args().data
    images = data / "lfw/images"
    points = five_points(data)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        runs = [("natural", "correct"), ("paper", "correct")]
        for look, wear in [*runs, ("natural", "below-nose"), ("natural", "chin")]:
            out, first = scratch / f"{look}-{wear}", scratch / "natural-correct"
            reuse = [] if out == first else ["--landmarks", first]
            options = ["--look", look, "--wear", wear, "--labels", *reuse]
            timed([*MASKGEN, "apply", images, "-o", out, *options])
            failed = judge(out, points, wear)
            share = 1 - len(failed) / len(points)
            row(f"LFW, {look} look, {wear}", f"{share:.2%}", f"{len(failed)} of {len(points)}")
            print("failed:", *failed[:60], file=sys.stderr)
        crops(images, points, scratch / "crops")
        for kind in sorted((scratch / "crops").iterdir()):
            timed([*MASKGEN, "apply", kind, "-o", scratch / kind.name])
            masked = [entry["status"] == "masked" for entry in read_manifest(scratch / kind.name)]
            row(
                f"Crops, {kind.name}",
                f"{np.mean(masked):.2%}",
                f"{masked.count(False)} of {len(masked)}",
            )


if __name__ == "__main__":
    main()
