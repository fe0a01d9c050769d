"""The built-in finder: the detector proposes, and the landmark network fits and judges."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from maskgen.faces.frame import Frame
from maskgen.faces.networks import SMALL_LEVEL, Fit, Proposal, Pyramid
from maskgen.steps import Steps, run_alone

SURE = 0.5
"""The confidence from which a fit is a face."""
PLAUSIBLE = 0.1
"""The same where someone else has already said that a face is there."""
SMALLEST_FACE, SMALLEST_PICTURE = 12, 12

_PROPOSED, _UNSEEN, _LIKELY, _CERTAIN = 0.2, 0.3, 0.6, 0.8  # scores of the detector
_HOPELESS, _BEYOND_DOUBT, _CLOSE_FIT = 0.02, 0.95, 0.985  # confidences
_SUSPECTED, _CONVINCING = 1.5, 8  # the odds of both networks, multiplied
_SETTLED = 0.13  # how far a fit may lie from its frame, before it is made again from there
_MOST_FITS = 4
_FEW_PIXELS, _MOST_PIXELS = 3e5, 4e6  # of one level
_LEAST_SEEN = 14  # pixels of face, at any level
_TOO_SMALL_TO_JUDGE, _LARGE = 20, 140  # pixels of face
_OUTSHONE = 1.5


def refine(pyramid: Pyramid, frame: Frame, any_roll: bool = False) -> Fit:
    """Fit the face near a frame. With `any_roll`, try its other sides up while there is doubt."""
    fits = []
    for turn in (1, -1, 1j, -1j) if any_roll else (1,):
        start = Frame(frame.centre, frame.edge * turn)
        for _ in range(_MOST_FITS):
            fit = pyramid.fit(start)
            near = _SETTLED * (1.5 if fit.confidence >= _CLOSE_FIT else 1)
            if fit.confidence < _HOPELESS or start.distance(fit.frame) < near:
                break
            start = fit.frame
        if fit.confidence >= _BEYOND_DOUBT and not fit.wears_mask:  # which may be a forehead
            return fit
        fits.append(fit)
    return max(fits, key=lambda fit: fit.confidence)


def polish(pyramid: Pyramid, fit: Fit) -> Fit:
    """Place a large, bare face's points more exactly, since there the errors would show."""
    if fit.frame.size < _LARGE or fit.wears_mask or fit.confidence < _BEYOND_DOUBT:
        return fit
    return replace(pyramid.fit(fit.frame, "polish"), confidence=fit.confidence, mask_chance=0)


def prominence(frame: Frame, shape: tuple[int, ...]) -> float:
    """Score how likely a face is to be the subject: being central counts for more than size."""
    across, down = frame.centre.real / shape[1] - 0.5, frame.centre.imag / shape[0] - 0.5
    # Portraits often have the face above the middle, and seldom beside it.
    off_centre = across**2 + (down * (0.6 if down < 0 else 1)) ** 2
    return math.sqrt(frame.size) * math.exp(-off_centre / 0.25**2)


def levels(pyramid: Pyramid, everyone: bool = False) -> Iterator[float]:
    """Yield the likeliest level, then those for larger faces, then those for smaller ones."""
    first = max(int(math.log2(min(pyramid.shape) / SMALL_LEVEL)), 0)
    yield from range(first, pyramid.coarsest + 1)
    pixels = math.prod(pyramid.shape)
    finest = [0 if pixels <= _FEW_PIXELS else 0.5] if everyone and first else []
    for level in (*range(first - 1, 0, -1), *finest):
        if pixels / 4**level <= _MOST_PIXELS:
            yield level


def possible_faces(pyramid: Pyramid, known: list[Frame]) -> list[Frame]:
    """Return all but `known` that may be a face, down to the smallest that the detector sees."""
    pixels = math.prod(pyramid.shape)
    every = [level for level in range(pyramid.coarsest + 1) if pixels / 4**level <= _MOST_PIXELS]
    proposals = [proposal for level in every for proposal in pyramid.propose(level, _UNSEEN)]
    seen = np.array(known, complex).reshape(-1, 2)
    for proposal in sorted(proposals, key=lambda proposal: -proposal.score):
        frame = proposal.frame
        if frame.overlaps(Frame(*seen.T)).any():
            continue
        fit, small = refine(pyramid, frame), frame.size < _TOO_SMALL_TO_JUDGE
        odds = _odds(proposal.score) * _odds(fit.confidence)
        if fit.confidence >= PLAUSIBLE and (small or odds >= _SUSPECTED / 2):
            frame = fit.frame
        elif proposal.score < (_LIKELY if small else _CERTAIN):
            continue
        if not frame.overlaps(Frame(*seen.T)).any():
            seen = np.vstack([seen, frame])
    return [Frame(*frame) for frame in seen[len(known) :].tolist()]


def _odds(probability: float) -> float:
    return probability / (1.001 - probability)


def _merit(fit: Fit) -> float:
    """Of two fits in one place, the smaller is more often a part of the face."""
    return fit.frame.size**3 * _odds(min(fit.confidence, 0.99))


def _explains(fit: Fit, frame: Frame) -> bool:
    """Tell whether a proposal on a face is that face again, and not a larger one that holds it."""
    return fit.confidence >= _BEYOND_DOUBT and frame.size < 1.3 * fit.frame.size


class Finder:
    """The search of one photo."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.pyramid = pyramid
        self.fits: list[Fit] = []
        """The faces, the most prominent first."""
        self._frames = np.zeros((2, 0), complex)  # of the fits, so that a crowd is checked at once
        self._doubtful: list[Frame] = []
        self._passed_over: list[Frame] = []

    def search(self, everyone: bool) -> "Finder":
        """Find every face, or stop once no face that is still unseen could be the subject."""
        run_alone(self.search_in_steps(everyone))
        return self

    def search_in_steps(self, everyone: bool) -> Steps[None]:
        for level in levels(self.pyramid, everyone):
            proposals = self.pyramid.propose(level, _PROPOSED)
            yield
            for proposal in sorted(proposals, key=lambda proposal: -proposal.score):
                if any(_explains(self.fits[n], proposal.frame) for n in self._at(proposal.frame)):
                    continue
                if everyone or self._rank(proposal.frame) * _OUTSHONE > self._best():
                    self._try(proposal)
                elif proposal.score >= _CERTAIN:
                    self._passed_over.append(proposal.frame)
            if self.fits and not everyone and self._is_decided(level):
                break
            yield
        height, width = self.pyramid.shape
        for share in 1.0, 1.35:  # a face that overfills the picture shows the detector no outline
            if not self.fits:
                whole = Frame(complex(width, height) / 2, complex(share * min(width, height)))
                self._try(Proposal(whole, _UNSEEN))
        self.fits.sort(key=self._standing, reverse=True)

    def _at(self, frame: Frame) -> list[int]:
        """Return the places in `fits` of those that overlap a frame."""
        return frame.overlaps(Frame(*self._frames)).nonzero()[0].tolist() if self.fits else []

    def _subject(self) -> Fit:
        return max(self.fits, key=self._standing)

    def _is_decided(self, level: float) -> bool:
        height, width = self.pyramid.shape
        subject, first = self._subject(), next(levels(self.pyramid))
        central = abs(subject.frame.centre - complex(width, height) / 2) < subject.frame.size / 2
        if first <= level < self.pyramid.coarsest:  # a larger face may still be unseen
            large = subject.frame.size > 0.33 * min(height, width)
            return central and large and subject.confidence >= _BEYOND_DOUBT
        return central or self._best() ** 2 >= _LEAST_SEEN * 2 ** min(level, first)

    def _try(self, proposal: Proposal) -> None:
        fit = refine(self.pyramid, proposal.frame, any_roll=proposal.score >= _LIKELY)
        odds = _odds(proposal.score) * _odds(fit.confidence)
        if fit.confidence < SURE or odds < _CONVINCING:
            if fit.confidence >= PLAUSIBLE and odds >= _SUSPECTED:
                self._doubtful.append(proposal.frame)
        elif fit.frame.size >= min(SMALLEST_FACE, min(self.pyramid.shape) / 3):
            rivals = self._at(fit.frame)
            if all(_merit(fit) > _merit(self.fits[rival]) for rival in rivals):
                for rival in reversed(rivals):
                    del self.fits[rival]
                    self._frames = np.delete(self._frames, rival, axis=1)
                self.fits.append(fit)
                self._frames = np.concatenate(
                    [self._frames, [[fit.frame.centre], [fit.frame.edge]]], 1
                )

    def _rank(self, frame: Frame) -> float:
        return prominence(frame, self.pyramid.shape)

    def _standing(self, fit: Fit) -> float:
        """A large thing that is barely a face, such as a collar, must not beat a certain one."""
        return self._rank(fit.frame) * fit.confidence**4

    def _best(self) -> float:
        return self._standing(self._subject()) if self.fits else 0

    def outshines(self, frame: Frame) -> bool:
        """Tell whether something else that may be a face is clearly the subject instead."""
        seen = {fit.frame: self._standing(fit) for fit in self.fits}
        seen |= {f: self._rank(f) for f in self._doubtful if not any(map(f.overlaps, seen))}
        least = self._rank(frame) * _OUTSHONE
        return any(rank > least and not other.overlaps(frame) for other, rank in seen.items())

    def count(self) -> int:
        """Count the faces that were seen on the way, fitted or not."""
        seen = [fit.frame for fit in self.fits]
        for frame in self._passed_over:
            if not any(map(frame.overlaps, seen)):
                seen.append(frame)
        return len(seen)
