"""The five points that a data set stores for its images, or that the user gives."""

import math
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from maskgen.benchmark.datasets.locate import ALIGNED, CALFW_SUFFIX, LANDMARKS, PathIndex
from maskgen.errors import MaskgenError
from maskgen.faces import Face
from maskgen.faces.align import ARCFACE_POINTS, alignment_matrix
from maskgen.faces.annotations import read_annotations
from maskgen.faces.finder import prominence
from maskgen.faces.given import Annotation
from maskgen.faces.networks import Pyramid
from maskgen.files import read_text
from maskgen.images import Points, read_image
from maskgen.jobs.manifest import MANIFEST, Row, is_manifest, read_manifest
from maskgen.jobs.stored import annotations_in

_MOST_MISFIT = 7.5  # faces give about 2, and columns in another order 10 or more


def stored_points(folder: Path, root: Path, files: dict[str, Path]) -> dict[str, Points]:
    """Take the points of `build-mlfw`, of `apply`, or of CALFW, whichever the folder has."""
    photos = {name: file for name, file in files.items() if file.parent.name != ALIGNED}
    if not photos:
        return {}
    if (root / LANDMARKS).is_file():
        return read_points(root / LANDMARKS, photos)
    if not (folder / MANIFEST).is_file():
        return calfw_points(folder, photos)
    wanted = {file.relative_to(folder).as_posix() for file in photos.values()}
    stored = {
        folder / row["output"]: Face.from_dict(row["faces"][0]).five_points
        for row in read_manifest(folder)
        if str(row.get("output")) in wanted and _found(row)
    }
    return {name: stored[file] for name, file in photos.items() if file in stored}


def cut_at_centre(build: Path, files: Mapping[str, Path]) -> frozenset[str]:
    """Return the images of a build for which it found no face."""
    rows = read_manifest(build, b'"centre"') if (build / MANIFEST).is_file() else ()
    cut = {Path(row["output"]).name for row in rows if row["output"] and not _found(row)}
    return frozenset(name for name, file in files.items() if file.name in cut)


def _found(row: Row) -> bool:
    return bool(row["faces"]) and row["faces"][0].get("found_by") != "centre"


def calfw_points(folder: Path, files: Mapping[str, Path]) -> dict[str, Points]:
    """Read the five points that CALFW and CPLFW ship, inside the folder or beside it."""
    pattern = "*" + CALFW_SUFFIX
    full = folder.resolve()  # LFW has the same file names, so only CALFW's own layout will do
    beside = full.parent.glob(f"C[AP]_landmarks/{pattern}") if full.name == "images" else ()
    stored = {p.name.removesuffix(CALFW_SUFFIX): p for p in (*beside, *folder.rglob(pattern))}
    return {
        name: _five(read_text(stored[file.stem]), str(stored[file.stem]))
        for name, file in files.items()
        if file.stem in stored and ALIGNED not in file.absolute().parent.name.lower()
    }


def read_points(path: Path, files: Mapping[str, Path]) -> dict[str, Points]:
    """Return the five points of `files`, from a manifest, a table or a COCO file."""
    if is_manifest(path):
        rows = {row["source"]: annotations_in(path, row)[:1] for row in read_manifest(path)}
    else:
        rows = read_annotations(path)
    fives = (a.five_points for given in islice(rows.values(), 200) for a in given)
    if np.median([_misfit(five) for five in fives if five is not None] or 0) > _MOST_MISFIT:
        raise MaskgenError(
            f"{path}: its points do not form faces. Give x then y for each of the image-left eye, "
            "the other eye, the nose tip, and the mouth's left and right corners"
        )
    index = PathIndex(name for name, given in rows.items() if given)
    found = {name: index.nearest(file.absolute().as_posix()) for name, file in files.items()}
    chosen = {name: rows[key] for name, key in found.items() if key}
    return {name: _subject(path, files[name], given) for name, given in chosen.items()}


def _subject(path: Path, file: Path, given: list[Annotation]) -> Points:
    """Return the five points as they are given, or else those that are fitted in the box."""
    if len(given) > 1:
        shape = read_image(file).shape
        given = sorted(given, key=lambda each: -prominence(each.frames()[0], shape))
    if (five := given[0].five_points) is not None:
        return five
    if (face := given[0].complete(Pyramid(read_image(file)))) is None:
        raise MaskgenError(f"{path}: no face lies in its box for {file}: mend it, or give points")
    return face.five_points


def _misfit(five: Points) -> float:
    """Return how far the aligned points stay from ArcFace's rows, which a turned head keeps."""
    matrix = alignment_matrix(five)
    placed = five @ matrix[:, :2].T + matrix[:, 2]
    return float(np.abs(placed - ARCFACE_POINTS)[:, 1].mean())


def _five(text: str, where: str) -> Points:
    try:
        numbers = [float(word) for word in re.findall(r'[^\s,;"]+', text)]
    except ValueError:
        numbers = []
    if len(numbers) != 10 or not all(math.isfinite(n) and abs(n) < 1e6 for n in numbers):
        raise MaskgenError(f"{where}: expected five points, as x and y with a decimal point")
    points = np.reshape(numbers, (5, 2))
    if np.ptp(points, axis=0).max() < 1:
        raise MaskgenError(f"{where}: the five points must be apart, and in pixels")
    return points
