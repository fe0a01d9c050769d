"""How well does the face finder do? Every figure is judged by points or boxes that are not ours.

python benchmarks/finder.py DATA SETS [MEASURE...]
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import finder_sets as sets
import numpy as np
from peer import five_points, parser, row
from scipy.optimize import linear_sum_assignment

from maskgen import Face, FindSettings, Masker, NoFaceError, find_face, find_faces, read_image
from maskgen.faces import mtcnn
from maskgen.images import Image

LARGE = 32  # pixels, on both sides of a box


def share(passed: Sequence[bool]) -> str:
    return f"{np.mean(passed):.2%} of {len(passed):,}"


def matched(found: np.ndarray, boxes: np.ndarray) -> dict[int, int]:
    """Pair true boxes with found ones, one to one, at an overlap over union of 0.3 or more."""
    found = found.reshape(-1, 4)
    low = np.maximum(boxes[:, None, :2], found[:, :2])
    both = np.maximum(np.minimum(boxes[:, None, 2:], found[:, 2:]) - low, 0).prod(axis=2)
    areas = [(each[:, 2:] - each[:, :2]).prod(axis=1) for each in (boxes, found)]
    overlap = both / (areas[0][:, None] + areas[1] - both)
    pairs = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
    return {true: own for true, own in pairs if overlap[true, own] >= 0.3}


def is_large(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= LARGE


class Measures:
    def __init__(self, data: Path, folder: Path, detector: str | None, step: int) -> None:
        self.data, self.folder, self.step = data, folder, step
        chosen = {"detector": detector} if detector else {}
        self.main, self.all = FindSettings(**chosen), FindSettings(faces="all", **chosen)
        self.masker, self.yunet = Masker(), cache(lambda: sets.YuNet(folder))

    def covers(self, photo: Image, wanted: np.ndarray, clear: np.ndarray, seed: int) -> bool:
        """Mask the main face with the defaults. Is the fabric on `wanted`, and off `clear`?"""
        if (face := find_face(photo, self.main)) is None:
            return False
        try:
            coverage = self.masker.paint(photo.copy(), face, self.masker.choose(seed))
        except NoFaceError:
            return False
        fabric = np.zeros(photo.shape[:2], bool)
        fabric[coverage.box] = coverage.opacity >= 128
        x, y = np.clip(np.vstack([wanted, clear]).round(), 0, np.subtract(fabric.shape[::-1], 1)).T
        covered = fabric[y.astype(int), x.astype(int)]
        return bool(covered[: len(wanted)].all() and not covered[len(wanted) :].any())

    def tally(self, name: str, cases: Sequence[Any], passes: Callable[..., bool]) -> list[bool]:
        """Judge cases that each start with a path. Name the failures on standard error."""
        passed = [passes(seed, *case) for seed, case in enumerate(cases)]
        row(name, share(passed))
        failed = (case[0] for case, good in zip(cases, passed, strict=True) if not good)
        print("failed:", *failed, file=sys.stderr)
        return passed

    def _lfw(self, seed: int, path: Path, five: np.ndarray, turns: int = 0) -> bool:
        photo, points = read_image(path), np.vstack([five, five[3:].mean(axis=0)])
        for _ in range(turns):
            points = np.column_stack([points[:, 1], photo.shape[1] - 1 - points[:, 0]])
            photo = np.ascontiguousarray(np.rot90(photo))
        return self.covers(photo, points[2:], points[:2], seed)

    def _lfw_cases(self) -> list[tuple[Path, np.ndarray]]:
        points = five_points(self.data).items()
        return [(self.data / "lfw/images" / name, five) for name, five in points][:: self.step]

    def lfw(self) -> None:
        self.tally("LFW: nose and mouth covered, eyes clear", self._lfw_cases(), self._lfw)

    def turned(self) -> None:
        cases = [(*case, 1 + number % 3) for number, case in enumerate(self._lfw_cases())]
        self.tally("LFW, turned by 90°, 180° or 270°", cases, self._lfw)

    def fairface(self) -> None:
        photos = sets.fairface(self.folder)[:: self.step]
        judged = [(path, self.yunet().subject(read_image(path)), of) for path, of in photos]
        cases = [case for case in judged if case[1] is not None]

        def passes(seed: int, path: Path, five: np.ndarray, _: object) -> bool:
            wanted = np.array([five[2], five[3:].mean(axis=0)])
            return self.covers(read_image(path), wanted, five[:0], seed)

        passed = self.tally("FairFace: nose and mouth covered", cases, passes)
        row("FairFace: left out, since YuNet finds no face", len(judged) - len(cases))
        groups = defaultdict(list)
        for (_, _, of), good in zip(cases, passed, strict=True):
            for kind in ("race", "gender", "age"):
                groups[kind, of[kind]].append(good)
        for (kind, group), results in sorted(groups.items()):
            row(f"FairFace, {kind} {group}", share(results))

    def profiles(self) -> None:
        def passes(seed: int, path: Path, points: np.ndarray) -> bool:
            eye = points[12:18].mean(axis=0, keepdims=True)
            return self.covers(read_image(path), points[[21, 25, 26, 27, 28, 29]], eye, seed)

        cases = sets.cfp_profiles(self.folder)[:: self.step]
        self.tally("CFP profiles: nose and mouth covered, eye clear", cases, passes)

    def helen(self) -> None:
        errors = []
        for path, points in sets.helen(self.folder)[:: self.step]:
            faces = find_faces(read_image(path), self.all)
            gaps = [np.linalg.norm(f.landmarks - points, axis=1)[17:].mean() for f in faces]
            errors.append(min(gaps, default=np.inf) / np.linalg.norm(points[36] - points[45]))
        row("Helen: median error of the inner 51 points", f"{np.median(errors):.2%}")

    def _boxes(self, photo: Image, settings: FindSettings) -> tuple[list[Face], np.ndarray]:
        faces = find_faces(photo, settings)
        return faces, np.array([face.box for face in faces])

    def wider(self, peer: bool = False) -> None:
        found, real = [], []
        for path, boxes in sets.wider(self.folder)[:: self.step]:
            if peer:
                own = self.yunet()(read_image(path))[:, :4]
                own[:, 2:] += own[:, :2]
            else:
                own = self._boxes(read_image(path), self.all)[1]
            pairs = matched(own, boxes)
            found += [number in pairs for number in np.flatnonzero(is_large(boxes))]
            real += [number in pairs.values() for number in range(len(own))]
        name = "WIDER, YuNet" if peer else "WIDER"
        row(f"{name}: faces of {LARGE} pixels or more that are found", share(found))
        row(f"{name}: findings that are faces", share(real))

    def wider_yunet(self) -> None:
        self.wider(peer=True)

    def faceless(self) -> None:
        things = map(read_image, sorted((self.folder / "things").rglob("*.*")))
        for name, photos in (
            ("things", things),
            ("WIDER squares", sets.faceless_squares(self.folder)),
        ):
            masked = [find_face(photo, self.main) is not None for photo in photos]
            row(f"No face, {name}: get a mask", share(masked))

    def masks(self) -> None:
        found, found_large, said = [], [], defaultdict(list)
        for path, boxes, classes in list(sets.real_masks(self.folder))[:: self.step]:
            faces, own = self._boxes(read_image(path), self.all)
            pairs = matched(own, boxes)
            for number in np.flatnonzero(classes == "with_mask"):
                found.append(number in pairs)
                found_large += [number in pairs] * int(is_large(boxes)[number])
            for number, face in pairs.items():
                said[classes[number]].append(bool(faces[face].wears_mask))
        row("Real masks in scenes: found", share(found))
        row(f"Real masks in scenes, {LARGE} pixels or more: found", share(found_large))
        for kind, answers in sorted(said.items()):
            row(f"Found faces labelled {kind}: said to wear a mask", share(answers))
        crops = sorted((self.folder / "ROF/masked").glob("*/*.jpg"))[:: self.step]
        faces = [find_face(read_image(path), self.main) for path in crops]
        row("ROF's masked crops: found", share([face is not None for face in faces]))
        row("Of those, said to wear a mask", share([bool(f.wears_mask) for f in faces if f]))

    def masks_mtcnn(self) -> None:
        """MTCNN by itself, with nothing of ours to check it."""
        found, large = [], []
        for path, boxes, classes in list(sets.real_masks(self.folder))[:: self.step]:
            pairs = matched(np.array([box for box, _, _ in mtcnn.scan(read_image(path))]), boxes)
            found += [number in pairs for number in np.flatnonzero(classes == "with_mask")]
            large += is_large(boxes)[classes == "with_mask"].tolist()
        row("MTCNN, real masks in scenes: found", share(found))
        row(f"MTCNN, those of {LARGE} pixels or more", share(np.compress(large, found).tolist()))
        crops = sorted((self.folder / "ROF/masked").glob("*/*.jpg"))[:: self.step]
        row("MTCNN, ROF's masked crops", share([bool(mtcnn.scan(read_image(p))) for p in crops]))


def main() -> None:
    names = [
        "lfw",
        "turned",
        "fairface",
        "profiles",
        "helen",
        "wider",
        "wider_yunet",
        "faceless",
        "masks",
        "masks_mtcnn",
    ]
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("sets", type=Path, help="the folder of test sets")
    arguments.add_argument("measures", nargs="*", default=names, help=", ".join(names))
    arguments.add_argument("--detector")
    arguments.add_argument("--step", type=int, default=1, help="use every STEP-th photo")
    given = arguments.parse_args()
    cv2.setNumThreads(1)
    measures = Measures(given.data, given.sets, given.detector, given.step)
    for name in given.measures:
        getattr(measures, name)()


if __name__ == "__main__":
    main()
