"""Fit the constants that reshape MTCNN's boxes into HOG's, and check them on other people.

python benchmarks/verification_mtcnn.py LFW_IMAGES
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from maskgen.faces import dlib_models, mtcnn
from maskgen.images import read_image


def both_boxes(folders: list[Path]) -> list[tuple]:
    """For each person's first photo: its grey pixels, HOG's box, and MTCNN's box and points."""
    detector = dlib_models.library().get_frontal_face_detector()
    rows = []
    for folder in folders:
        image = read_image(min(folder.glob("*.jpg")))
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        hog = [box for box in detector(grey) if box.contains(125, 125)]
        found = [(b, five) for b, _, five in mtcnn.scan(image) if b[0].max() < 125 < b[1].min()]
        if len(hog) == len(found) == 1:
            box = hog[0]
            rows.append((grey, (box.left(), box.top(), box.right(), box.bottom()), *found[0]))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--count", type=int, default=300, help="photos in each half")
    options = parser.parse_args()
    people = sorted(path for path in options.images.iterdir() if path.is_dir())
    chosen = [people[i] for i in np.random.default_rng(0).permutation(len(people))]

    terms, targets, sides = [], [], []
    for _, hog, box, five in both_boxes(chosen[: options.count]):
        centre, size, toward, axes = mtcnn.box_terms(box, five)
        terms += np.column_stack([toward / size, axes.T]).tolist()
        targets += ((np.reshape(hog, (2, 2)).mean(axis=0) - centre) / size).tolist()
        sides.append((hog[2] - hog[0]) / size)
    toward, across, down = np.linalg.lstsq(np.array(terms), np.array(targets), rcond=None)[0]
    print(f"Fitted on {len(sides)} photos:\n_SIDE = {np.mean(sides):.3f}")
    print(f"_TOWARD_POINTS = {toward:.3f}\n_SHIFT = ({across:.3f}, {down:.3f})\n")

    errors: dict[str, list[float]] = {"MTCNN's own box": [], "Reshaped box": []}
    for grey, hog, box, five in both_boxes(chosen[options.count : 2 * options.count]):
        reference = dlib_models.predict(grey, hog)
        eyes = np.linalg.norm(reference[36:42].mean(axis=0) - reference[42:48].mean(axis=0))
        for name, tried in zip(errors, (box.ravel(), mtcnn.hog_box(box, five)), strict=True):
            distances = np.linalg.norm(dlib_models.predict(grey, tuple(tried)) - reference, axis=1)
            errors[name].append(100 * distances.mean() / eyes)
    print("Distance of the 68 points from those of HOG's box, in % of the eye distance:")
    for name, values in errors.items():
        median, worst = np.percentile(values, (50, 95))
        print(f"{name}: median {median:.1f}, 95th percentile {worst:.1f} ({len(values)} photos)")


if __name__ == "__main__":
    main()
