"""Find the faces in a picture with any detector, and tell the subject from the bystanders."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import PIL.Image

from maskgen.faces import dlib_models, mtcnn
from maskgen.faces.align import MISALIGNED, aligned_face, misalignment
from maskgen.faces.face import Face
from maskgen.faces.finder import (
    PLAUSIBLE,
    SMALLEST_PICTURE,
    SURE,
    Finder,
    polish,
    prominence,
    refine,
)
from maskgen.faces.frame import Frame
from maskgen.faces.given import Annotation
from maskgen.faces.landmarks import five_points
from maskgen.faces.networks import Pyramid
from maskgen.images import Image, as_image
from maskgen.settings import FindSettings
from maskgen.steps import Steps, run_alone

NO_FACE = "no face was found"
NO_SUBJECT = "only a bystander's face could be fitted: --faces all masks it"
NOT_ALIGNED = "it is not an aligned crop: leave out --aligned"
NOT_THERE = "no face lies where --landmarks puts one"

_MAIN = FindSettings()
_SURELY_MASKED = 2.0  # a logit
_MAYBE_MASKED = 0.12


@dataclass(frozen=True)
class Search:
    """The faces to mask, main face first, and how many more were seen on the way."""

    faces: list[Face]
    others: int = 0
    reason: str = NO_FACE
    """Why there are no faces, if so."""
    rejected: tuple[Annotation, ...] = ()
    """The annotations that were left out, because no face could be fitted there."""


def find_faces(image: Image | PIL.Image.Image, settings: FindSettings = _MAIN) -> list[Face]:
    """Find every face in a picture.

    Args:
        image: an RGB `(H, W, 3)` array, or a PIL image.
        settings: the detector. Its `faces` has no effect here.

    Returns:
        The faces, the main one first.

    >>> from maskgen import read_image, sample_portrait
    >>> len(find_faces(read_image(sample_portrait())))
    1
    """
    everyone = settings if settings.aligned else replace(settings, faces="all")
    return search(as_image(image), everyone).faces


def find_face(image: Image | PIL.Image.Image, settings: FindSettings = _MAIN) -> Face | None:
    """Find the subject of a picture.

    Args:
        image: an RGB `(H, W, 3)` array, or a PIL image.
        settings: the detector, or that the picture is an aligned crop.

    Returns:
        The main face, or None if there is none or only a bystander's could be fitted.

    >>> from maskgen import read_image, sample_portrait
    >>> find_face(read_image(sample_portrait())).landmarks.shape
    (68, 2)
    """
    return next(iter(search(as_image(image), settings).faces), None)


def search(image: Image, settings: FindSettings) -> Search:
    """Find the faces that `settings` asks for, and fit their 68 points."""
    return run_alone(search_in_steps(image, settings))


def search_in_steps(image: Image, settings: FindSettings) -> Steps[Search]:
    if min(image.shape[:2]) < SMALLEST_PICTURE:
        return Search([])
    pyramid, everyone = Pyramid(image), settings.faces == "all"
    if settings.aligned:
        return _in_aligned_crop(pyramid)
    finder = Finder(pyramid)
    if settings.detector == "builtin":
        yield from finder.search_in_steps(everyone)
        yield
        chosen = finder.fits if everyone else finder.fits[:1]
        found = [(fit.frame, polish(pyramid, fit).face("builtin")) for fit in chosen]
        seen = finder.count()
    else:
        found = _by_other_detector(image, pyramid, settings.detector)
        seen = len(found)
        if found and not everyone:
            finder.search(everyone=False)
    if everyone or not found:
        return Search([face for _, face in found])
    frame, subject = found[0]
    return Search([], seen, NO_SUBJECT) if finder.outshines(frame) else Search([subject], seen - 1)


def complete(image: Image, given: list[Annotation], everyone: bool, ranked: bool) -> Search:
    """Fit the faces that a user has annotated. `ranked` says that the main face comes first."""
    if not ranked:
        given = sorted(given, key=lambda each: -prominence(each.frames()[0], image.shape))
    chosen, pyramid = given if everyone else given[:1], Pyramid(image)
    faces = [each.complete(pyramid) for each in chosen]
    rejected = tuple(each for each, face in zip(chosen, faces, strict=True) if not face)
    return Search(list(filter(None, faces)), len(given) - len(chosen), NOT_THERE, rejected)


def check_for_masks(image: Image, faces: list[Face], least: float = 0.5) -> list[Face]:
    """Return known faces, with `wears_mask` set where its chance here is above `least`."""
    pyramid = Pyramid(image)
    fits = (pyramid.fit(Frame.of(face.landmarks)) for face in faces)
    return [replace(f, wears_mask=g.mask_chance > least) for f, g in zip(faces, fits, strict=True)]


def confirm_masks(image: Image, faces: list[Face]) -> list[Face]:
    """Return faces that are to be masked. A beard or a hand must not leave one bare."""
    pyramid = Pyramid(image)
    return [
        replace(face, wears_mask=False)
        if face.wears_mask and pyramid.mask_logit(Frame.of(face.landmarks)) < _SURELY_MASKED
        else face
        for face in faces
    ]


def suspect_masks(image: Image, faces: list[Face]) -> list[Face]:
    """Return faces that are to be labelled. One that may have a mask, as on its chin, has one."""
    checked = check_for_masks(image, faces, _MAYBE_MASKED)
    return [face if face.wears_mask else new for face, new in zip(faces, checked, strict=True)]


def _by_other_detector(image: Image, pyramid: Pyramid, detector: str) -> list[tuple[Frame, Face]]:
    """Keep the findings at which the landmark network sees a face too, the main one first."""
    if detector == "hog":
        given = [Annotation(np.array(f.box), f.landmarks) for f in dlib_models.detect(image)]
    else:
        given = [Annotation(box.ravel()) for box, _, _ in mtcnn.scan(image)]
    found: list[tuple[Frame, Face]] = []
    for face in filter(None, (annotation.complete(pyramid, detector) for annotation in given)):
        frame = Frame.of(face.landmarks)
        if (face.confidence or 0) >= SURE and not any(frame.overlaps(f) for f, _ in found):
            found.append((frame, face))
    return sorted(found, key=lambda entry: -prominence(entry[0], pyramid.shape))


def _in_aligned_crop(pyramid: Pyramid) -> Search:
    expected = refine(pyramid, _aligned_frame(pyramid.shape))
    fits = [] if expected.confidence >= SURE else Finder(pyramid).search(everyone=False).fits
    fit = fits[0] if fits else expected
    if fit.confidence < PLAUSIBLE:
        return Search([])
    if misalignment(five_points(fit.landmarks), pyramid.shape[::-1]) > MISALIGNED:
        return Search([], reason=NOT_ALIGNED)
    return Search([polish(pyramid, fit).face("aligned")])


@lru_cache(maxsize=8)
def _aligned_frame(shape: tuple[int, ...]) -> Frame:
    return Frame.of(aligned_face(shape).landmarks)
