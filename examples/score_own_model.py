"""Score your own model on a benchmark: python examples/score_own_model.py DATASET

The model here is a stand-in that needs no weights. Replace the body of `embed` with yours.
"""

import sys

import numpy as np
from skimage.feature import hog

from maskgen import EvalSettings, evaluate_pairs


def embed(faces: np.ndarray) -> np.ndarray:
    """Turn aligned faces, (N, 112, 112, 3) RGB uint8, into one row of numbers each."""
    return np.stack([hog(face.mean(axis=2), pixels_per_cell=(14, 14)) for face in faces])


def main(dataset: str, pairs: str | None = None) -> None:
    for label, crop in (("whole face", None), ("eyes and forehead", 0.3)):
        result = evaluate_pairs(dataset, embed, pairs, settings=EvalSettings(crop=crop))
        print(f"{label}: {result.accuracy:.2f}% ± {result.standard_error:.2f}")
        for scenario, figures in result.scenarios.items():
            print(f"  {scenario}: {figures['accuracy']:.2f}%")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(f"usage: python {sys.argv[0]} DATASET [PAIRS]")
    main(*sys.argv[1:])
