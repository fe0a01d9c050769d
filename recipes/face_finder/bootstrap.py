"""Let the networks of one stage extend the data of the next."""

import cmath
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from face_finder.faces import Labelled
from maskgen import read_image
from maskgen.faces import networks
from maskgen.faces.finder import Finder, refine
from maskgen.faces.frame import Frame
from maskgen.faces.landmarks import MIRROR
from maskgen.faces.networks import Pyramid

_VIEWS = 6
_STEADY = 0.03  # how far the views may lie from their mean, in face sizes


def use_weights(run: Path) -> None:
    """Make the finder of this process load the run's networks."""
    networks.WEIGHTS = run
    networks.load.cache_clear()


def self_taught(photos: list[Path], numbers: np.ndarray) -> Iterator[Labelled]:
    """Label faces that the teacher could not, by the mean of several views and mirror images."""
    rng = np.random.default_rng(2)
    for number in numbers:
        photo = read_image(photos[number])
        side = len(photo)
        plain, mirrored = Pyramid(photo), Pyramid(photo[:, ::-1].copy())
        fit = refine(plain, Frame(side / 2 * (1 + 1.1j), side * 0.8))
        if fit.confidence < 0.5:
            fit = next(iter(Finder(plain).search(everyone=False).fits), fit)
        if fit.confidence < 0.3 or fit.frame.size < side / 2:
            continue
        views, confidences = [], []
        for view in range(_VIEWS):
            shift, turn = rng.normal(0, (0.03, 0.06), (2, 2)).T @ (1, 1j)
            centre, edge = (
                fit.frame.centre + shift * fit.frame.edge,
                fit.frame.edge * cmath.exp(turn),
            )
            if view % 2:
                seen = mirrored.fit(Frame(side - 1 - centre.conjugate(), edge.conjugate()))
                points = np.c_[seen.landmarks * (-1, 1) + (side - 1, 0), seen.depth][MIRROR]
            else:
                seen = plain.fit(Frame(centre, edge))
                points = np.c_[seen.landmarks, seen.depth]
            views.append(points)
            confidences.append(seen.confidence)
        points = np.mean(views, axis=0)
        spread = np.linalg.norm((views - points)[:, 17:, :2], axis=2).mean() / fit.frame.size
        if spread < _STEADY and np.mean(confidences) > 0.5:
            across = points[42:48].mean(axis=0) - points[36:42].mean(axis=0)
            yield number, photo, points, np.degrees(np.arctan2(across[2], across[0]))


def mine(run: Path) -> None:
    """Store where the detector errs in the scenes, most often where the fit was fooled too."""
    found = []
    for number, path in enumerate(sorted((run / "scenes").iterdir())):
        pyramid = Pyramid(read_image(path))
        for level in range(min(pyramid.shape) > 600, pyramid.coarsest + 1):
            proposals = sorted(pyramid.propose(level, 0.1), key=lambda proposal: -proposal.score)
            for proposal in proposals[:25]:
                fit = refine(pyramid, proposal.frame)
                if fit.confidence >= 0.8:  # most of these are faces that were not painted out
                    continue
                found += [(number, *proposal.frame)] * (1 + int(4 * proposal.score))
                if fit.confidence > 0.05:
                    found += [(number, *fit.frame)] * (3 + int(10 * fit.confidence))
    np.save(run / "false_faces.npy", np.array(found))
