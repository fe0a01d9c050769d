"""Find the pair list, the images that it names and their stored points, in a user's folder."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from os.path import isfile
from pathlib import Path

import numpy as np

from maskgen.containers.run_file import is_run_folder
from maskgen.containers.sources import list_images
from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS, alignment_matrix
from maskgen.faces.annotations import read_annotations
from maskgen.faces.finder import prominence
from maskgen.faces.given import Annotation
from maskgen.faces.networks import Pyramid
from maskgen.files import read_text
from maskgen.images import Points, read_image
from maskgen.jobs.manifest import is_manifest, read_manifest
from maskgen.jobs.stored import annotations_in

ALIGNED, ORIGIN = "aligned", "origin"
PAIRS, PROTOCOL, LANDMARKS = "pairs.txt", "protocol.tsv", "landmarks.tsv"
_CALFW_SUFFIX = "_5loc_attri.txt"
_MOST_MISFIT = 7.5  # faces give about 2, and columns in another order 10 or more

Parts = tuple[str, ...]


def benchmark_root(folder: Path) -> Path:
    """Return the folder with the lists: the parent, for a benchmark's `aligned/` or `origin/`."""
    full = folder.resolve()
    return full.parent if full.name in (ALIGNED, ORIGIN) else folder


def find_pair_list(folder: Path) -> Path | None:
    """Return the folder's `pairs.txt`, or else its only text file with "pair" in the name."""
    for place in (folder, benchmark_root(folder)):
        if (place / PAIRS).is_file():
            return place / PAIRS
    found = [
        path
        for depth in range(3)
        for path in sorted(folder.glob("*/" * depth + "*[Pp][Aa][Ii][Rr]*"))
        if path.suffix.lower() in (".txt", ".tsv", ".csv") and not path.name.startswith(".")
        if not path.name.endswith(_CALFW_SUFFIX) and not (depth and is_run_folder(path.parent))
    ]
    if len(found) > 1:
        raise MaskgenError(f"{folder} has several pair lists: {some(found)}. Choose with --pairs")
    return next(iter(found), None)


def require_pair_list(folder: Path, given: str | Path | None) -> Path:
    """Return the list that was given, or else the folder's own."""
    found = Path(given) if given else find_pair_list(folder)
    if found is None and (folder / ORIGIN).is_dir() and is_run_folder(folder):
        raise MaskgenError(f"{folder} is unfinished: run build-mlfw again to resume it")
    if found is None:
        raise MaskgenError(f"{folder} has no pair list: give one with --pairs")
    return found


def find_images(folder: Path, names: Iterable[str], aligned: bool) -> dict[str, Path]:
    """Find every named image under a folder, flat or nested, or list the ones that are missing.

    Where a set has both photos and `aligned/` crops, `aligned` says which are wanted.
    """
    if not folder.is_dir():
        raise MaskgenError(f"{folder} is not a folder: unpack it, or give the folder of images")
    names = list(dict.fromkeys(names))
    listed = dict.fromkeys(list_images(folder))
    # The listing passes over maskgen's own output folders, which a list may well name.
    spelled = ("/".join(_parts(name)) for name in names if len(_parts(name)) > 1)
    unlisted = {p for p in spelled if p not in listed and isfile(folder / p)}  # noqa: PTH113
    index = _Index([*listed, *sorted(unlisted)])
    tops = {_parts(path.name)[0] for path in folder.iterdir() if path.is_dir()}
    chosen: dict[str, str] = {}
    missing = []
    for name in names:
        matches = index.matches(name)
        if (top := _parts(name)[0]) in tops:  # never `clean/a.jpg` for a missing `masked/a.jpg`
            matches = [m for m in matches if top in _parts(m)]
        if aligned:
            matches = [m for m in matches if ALIGNED in m.split("/")[:-1]] or matches
        matches = [m for m in matches if not _in_aligned_folder(m)] or matches
        matches = [m for m in matches if _parts(m) == _parts(name)] or matches
        if len(matches) > 1:
            raise MaskgenError(
                f"{name} could be any of {some(matches)} in {folder}: give the folder that holds "
                "the right one"
            )
        if matches:
            chosen[name] = matches[0]
        else:
            missing.append(name)
    if missing:
        raise MaskgenError(
            f"{folder} lacks {len(missing):,} of the {len(missing) + len(chosen):,} images in the "
            f"pair list: {some(missing, 20)}"
        )
    owners: dict[str, str] = {}
    for name, file in chosen.items():
        owner = owners.setdefault(file, name)
        if owner != name and not _one_ends_the_other(_parts(owner), _parts(name)):
            raise MaskgenError(f"{owner} and {name} both match only {file} in {folder}")
    return {name: folder / file for name, file in chosen.items()}


def calfw_points(folder: Path, files: Mapping[str, Path]) -> dict[str, Points]:
    """Read the five points that CALFW and CPLFW ship, inside the folder or beside it."""
    pattern = "*" + _CALFW_SUFFIX
    full = folder.resolve()  # LFW has the same file names, so only CALFW's own layout will do
    beside = full.parent.glob(f"C[AP]_landmarks/{pattern}") if full.name == "images" else ()
    stored = {p.name.removesuffix(_CALFW_SUFFIX): p for p in (*beside, *folder.rglob(pattern))}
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
    index = _Index(name for name, given in rows.items() if given)
    found = {name: index.matches(file.absolute().as_posix()) for name, file in files.items()}
    chosen = {name: rows[max(keys, key=len)] for name, keys in found.items() if keys}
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


def some(items: Sequence[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


class _Index:
    """Paths, looked up by their ends, and failing that without the suffix."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.whole: dict[Parts, list[str]] = defaultdict(list)
        self.ending: dict[Parts, list[str]] = defaultdict(list)
        for path in paths:
            key = _key(path)
            self.whole[key].append(path)
            for start in range(len(key)):
                self.ending[key[start:]].append(path)

    def matches(self, name: str) -> list[str]:
        key, file = _key(name), _parts(name)[-1]
        shorter = (self.whole.get(key[start:], []) for start in range(1, len(key) - 1))
        close = [*self.ending.get(key, []), *chain.from_iterable(shorter)]
        if not close and len(key) > 1:
            # `Ann/Ann_1.jpg` says who it shows, so it may lie anywhere; `Ann/1.jpg` doesn't, and
            # nor does `Ann/img/img1.jpg`, which everyone has.
            namesakes = self.ending.get(key[-1:], [])
            telling = file.startswith(key[-2]) and (len(key) == 2 or len(namesakes) <= 2)
            close = namesakes if telling else self.whole.get(key[-1:], [])
        return [path for path in close if _parts(path)[-1] == file] or close


def _parts(name: str) -> Parts:
    """Split a path as any system wrote it. macOS stores accents apart from their letters."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def _key(name: str) -> Parts:
    *folders, file = _parts(name)
    return *folders, file.rpartition(".")[0]


def _one_ends_the_other(a: Parts, b: Parts) -> bool:
    return all(x == y for x, y in zip(reversed(a), reversed(b), strict=False))


def _in_aligned_folder(path: str) -> bool:
    return ALIGNED in path.rpartition("/")[0].lower()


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
