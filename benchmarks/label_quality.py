"""Compare the labels of a detection set with those that people gave the same scenes.

    python benchmarks/label_quality.py SETS [--every N]

SETS holds `wider` and `kaggle`, as docs/finder.md lists them.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from finder_sets import real_masks, wider
from peer import row

from maskgen import ApplySettings, Execution, FindSettings, MaskSettings, mask_dataset
from maskgen.dataset.labels import ignored, labelled
from maskgen.jobs.manifest import read_manifest

SETTINGS = ApplySettings(
    MaskSettings(wear="none"), FindSettings("all"), labels=True, no_face="copy"
)
OUTCOMES = ("labelled no-mask", "ignored", "background")


def overlaps(truth: np.ndarray, boxes: list[list[float]]) -> np.ndarray:
    """Return the intersection over union of each true box with each of the others."""
    a, b = truth[:, None], np.reshape(boxes, (1, -1, 4))
    shared = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2]).clip(0).prod(2)
    return shared / (sum((box[..., 2:] - box[..., :2]).prod(2) for box in (a, b)) - shared)


def compare(scenes: list[tuple[Path, np.ndarray, np.ndarray]]) -> None:
    counts, fits, stray = Counter(), [], 0
    for (_, truth, kinds), result in zip(scenes, rows(scenes), strict=True):
        faces = overlaps(truth, [face["label_box"] for _, face in labelled(result)])
        regions = overlaps(truth, [box for _, box in ignored(result)])
        stray += (regions.max(0, initial=0) < 0.2).sum()
        for kind, face, region in zip(kinds, faces, regions, strict=True):
            found = [face.max(initial=0) > 0.3, region.max(initial=0) > 0.2, True]
            counts[kind, OUTCOMES[found.index(True)]] += 1
            fits += [face.max()] if found[0] else []
    for kind in sorted({kind for kind, _ in counts}):
        row(kind, *(counts[kind, outcome] for outcome in OUTCOMES))
    print(f"Median IoU {np.median(fits):.2f}; {stray / len(scenes):.1f} stray regions a scene")


def rows(scenes: list[tuple[Path, np.ndarray, np.ndarray]]) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as out:
        mask_dataset([path for path, _, _ in scenes], out, SETTINGS, execution=Execution(jobs=1))
        yield from read_manifest(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth scene")
    arguments = parser.parse_args()
    sizes = np.array(["WIDER, under 12 pixels", "WIDER, 12 to 24", "WIDER, from 24"])
    by_size = [
        (path, boxes, sizes[np.digitize(boxes[:, 2] - boxes[:, 0], (12, 24))])
        for path, boxes in wider(arguments.sets)
    ]
    row("Faces", *OUTCOMES)
    for scenes in by_size, list(real_masks(arguments.sets)):
        compare(scenes[:: arguments.every])
