"""What is known of each image: who it shows, the photo it was made from, and its mask."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.datasets.locate import ALIGNED, ORIGIN, benchmark_root
from maskgen.benchmark.datasets.open import Benchmark
from maskgen.benchmark.protocol import output_stem
from maskgen.containers.people import AGEDB, person_in, person_pattern
from maskgen.errors import MaskgenError
from maskgen.jobs.manifest import MANIFEST, read_manifest

Fields = dict[str, Any]

_RULES = (
    r"(?s)^(.+)/[^/]+/[^/]+$",  # PERSON/VIEW/IMAGE
    r"(?s)^(.+)/",
    r"([^/]+)/[^/]+/[^/]+$",  # the same two, with the person under several top folders
    r"([^/]+?)(?:_wearing_[a-z]+)?/[^/]+$",  # ROF adds to the name of an occluded person's folder
    r"([^/]+?)(?:_\d{4})+\.\w+$",  # LFW's names, and MLFW's
    AGEDB.pattern,
    r"([^/]+)[_-]\d+\.\w+$",
)
_WRONG_LABELS = 0.01  # the share of either kind of pair that may contradict a rule
_APPEARANCE = re.compile(r"(?<=_\d{4})_\d{4}$")


@dataclass(frozen=True)
class Catalogue:
    """A benchmark's images, in its own order."""

    fields: list[Fields]
    """What a manifest records of each image and its face. It is empty without one."""
    names: list[str] | None
    """Who each image shows, if the paths tell."""
    person: NDArray[np.intp]
    """Where they don't, images that same-person pairs link count as one person's."""
    photo: NDArray[np.intp]
    """Equal for images that were made from one photo."""
    sides: NDArray[np.intp]
    """(pairs, 2): the two images of each pair."""

    @property
    def masked(self) -> NDArray[np.bool_]:
        return np.array([fields.get("status") == "masked" for fields in self.fields])

    def need_names(self, purpose: str) -> list[str]:
        """Return `names`, or say why `purpose` cannot be served."""
        if self.names is None:
            raise MaskgenError(
                f"{purpose} must know who each image shows, and neither the folders nor the file "
                "names agree with the pairs' labels: give a folder of images, with --person REGEX"
            )
        return self.names


def catalogue(benchmark: Benchmark, person: str | None) -> Catalogue:
    """Describe the images. The people follow from `person`, or from a rule that fits the labels."""
    fields = list(_manifest_fields(benchmark))
    paths = [
        entry.get("source")
        or (file.relative_to(benchmark.path).as_posix() if isinstance(file, Path) else name)
        for entry, (name, file) in zip(fields, benchmark.images.items(), strict=True)
    ]
    sides, same = benchmark.sides, benchmark.same
    rules = [person_pattern(paths, person, benchmark.path)] if person else map(re.compile, _RULES)
    guesses = ([person_in(path, rule) or "" for path in paths] for rule in rules)
    names = next((guess for guess in guesses if _fits(guess, sides, same)), None)
    if person and names is None:
        raise MaskgenError(
            f"--person {person} does not fit {benchmark.path}: it must find a person in every "
            f"path, such as {paths[0]}, and agree with the pairs' labels"
        )
    people = _numbered(names) if names else _linked(len(paths), sides[same])
    stems = (_APPEARANCE.sub("", output_stem(path)) for path in paths)
    return Catalogue(fields, names, people, _numbered(list(zip(people, stems, strict=True))), sides)


def _numbered(keys: Sequence[object]) -> NDArray[np.intp]:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def _fits(names: list[str], sides: NDArray[np.intp], same: NDArray[np.bool_]) -> bool:
    if not all(names):
        return False
    wrong = np.equal(*_numbered(names)[sides.T]) != same
    return bool(max(wrong[same].mean(), wrong[~same].mean()) <= _WRONG_LABELS)


def _linked(count: int, links: NDArray[np.intp]) -> NDArray[np.intp]:
    from scipy.sparse import coo_matrix, csgraph

    graph = coo_matrix((np.ones(len(links)), tuple(links.T)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def _manifest_fields(benchmark: Benchmark) -> Iterator[Fields]:
    """Look each image up in the nearest manifest above it, within the data set."""
    root, read = benchmark_root(benchmark.path).resolve(), cache(_by_output)
    inside = benchmark.path.resolve().relative_to(root).parts
    for file in benchmark.images.values():
        parts = inside + file.relative_to(benchmark.path).parts if isinstance(file, Path) else ()
        depths = reversed(range(len(parts)))
        entries = (read(root, parts[:depth]).get(parts[depth:]) for depth in depths)
        yield next(filter(None, entries), {})


def _by_output(root: Path, folders: tuple[str, ...]) -> Mapping[tuple[str, ...], Fields]:
    path = root.joinpath(*folders, MANIFEST)
    entries: dict[tuple[str, ...], Fields] = {}
    for row in read_manifest(path) if path.is_file() else ():
        if isinstance(row.get("output"), str) and (parts := PurePosixPath(row["output"]).parts):
            face = next((face for face in row["faces"] if isinstance(face, dict)), {})
            entries[parts] = {
                k: v for k, v in (face | row).items() if not isinstance(v, list | dict)
            }
            if parts[0] == ORIGIN:
                entries.setdefault((ALIGNED, *parts[1:]), entries[parts])
    return entries
