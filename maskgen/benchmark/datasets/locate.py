"""Find the pair list and the images that it names, in a user's folder."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from os.path import isfile
from pathlib import Path

from maskgen.benchmark.pairs.kaggle import with_partner
from maskgen.containers.folders import list_images
from maskgen.containers.run_file import is_run_folder
from maskgen.errors import MaskgenError, some

ALIGNED, ORIGIN = "aligned", "origin"
PAIRS, PROTOCOL, LANDMARKS = "pairs.txt", "protocol.tsv", "landmarks.tsv"
CALFW_SUFFIX = "_5loc_attri.txt"

Parts = tuple[str, ...]
PairLists = str | Path | Sequence[str | Path] | None


def benchmark_root(folder: Path) -> Path:
    """Return the folder with the lists: the parent, for a benchmark's `aligned/` or `origin/`."""
    full = folder.resolve()
    return full.parent if full.name in (ALIGNED, ORIGIN) else folder


def find_pair_lists(folder: Path) -> list[Path]:
    """Return the folder's `pairs.txt`, its CFP protocol, or its only list with "pair" in the name.

    That is one path, or the two halves of one of Kaggle's lists, or none.
    """
    for place in (folder, benchmark_root(folder)):
        if (place / PAIRS).is_file():
            return [place / PAIRS]
    found = [p for up in ("", "*/") for p in sorted(folder.glob(f"{up}Protocol/Split/F[FP]"))] or [
        path
        for depth in range(3)
        for path in sorted(folder.glob("*/" * depth + "*[Pp][Aa][Ii][Rr]*"))
        if path.suffix.lower() in (".txt", ".tsv", ".csv") and not path.name.startswith(".")
        if not path.name.endswith(CALFW_SUFFIX) and not (depth and is_run_folder(path.parent))
    ]
    if len(found) > 1 and found != with_partner(found[0]):
        raise MaskgenError(f"{folder} has several pair lists: {some(found)}. Choose with --pairs")
    return found


def require_pair_lists(folder: Path, given: PairLists) -> list[Path]:
    """Return the lists that were given, each once, or else the folder's own."""
    named = [given] if isinstance(given, str | Path) else given or ()
    paths = {path.resolve(): path for each in named for path in with_partner(Path(each))}
    found = list(paths.values()) or find_pair_lists(folder)
    if not found and (folder / ORIGIN).is_dir() and is_run_folder(folder):
        raise MaskgenError(f"{folder} is unfinished: run build-mlfw again to resume it")
    if not found:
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
    index = PathIndex([*listed, *sorted(unlisted)])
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


class PathIndex:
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

    def nearest(self, name: str) -> str | None:
        """Return the fullest spelling of a path, unless the matches are of different files."""
        matches = sorted(self.matches(name), key=len, reverse=True)
        agreed = all(_one_ends_the_other(_key(matches[0]), _key(path)) for path in matches)
        return matches[0] if matches and agreed else None


@lru_cache(maxsize=16)  # a look-up asks for the same few many times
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
