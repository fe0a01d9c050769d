"""A pair list with its images, from a folder or a `.bin`, and each face as a model wants it."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskgen.benchmark.datasets import locate
from maskgen.benchmark.datasets.alignment import (
    CROP,
    Located,
    Size,
    arcface_points,
    are_aligned,
    check_points,
    crop_offset,
    is_outside,
    search,
    size_of,
)
from maskgen.benchmark.datasets.points import cut_at_centre, read_points, stored_points
from maskgen.benchmark.metrics import check_folds
from maskgen.benchmark.pairs import Pair, assign_folds, read_lists, read_pairs
from maskgen.benchmark.pairs.binfile import read_bin
from maskgen.benchmark.settings import EvalSettings
from maskgen.containers.folders import list_images
from maskgen.containers.run_file import is_run_folder
from maskgen.errors import MaskgenError, SettingsError, UnreadableError, some
from maskgen.files import reading
from maskgen.images import Photo, Points, decode

_DEFAULTS = EvalSettings()
_SAMPLE = 64


class Placed(NamedTuple):
    """An image's number among the distinct pictures, and how it was aligned."""

    row: int
    how: str


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Pairs, and the means to read every image that they name."""

    path: Path
    pair_lists: list[Path]
    pairs: list[Pair]
    images: Mapping[str, Path | bytes]
    points: Mapping[str, Points] = field(default_factory=dict)
    framing: str | None = None
    """"aligned" or "whole", if the user has said so of every image."""
    crop_sizes: frozenset[Size] = frozenset()
    """The sizes of image that are known to be aligned crops."""
    guessed: frozenset[str] = frozenset()
    """The images that a build cut at the centre."""
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    """The list's other columns, by heading."""

    def __post_init__(self) -> None:
        try:
            check_folds(self.same, self.folds)
        except MaskgenError as error:
            raise MaskgenError(f"{self.pair_list or self.path}: {error}") from error

    @property
    def pair_list(self) -> Path | None:
        return next(iter(self.pair_lists), None)

    @cached_property
    def same(self) -> np.ndarray:
        return np.array([pair.same for pair in self.pairs])

    @cached_property
    def folds(self) -> np.ndarray:
        return np.array([pair.fold for pair in self.pairs])

    @cached_property
    def sides(self) -> np.ndarray:
        """(pairs, 2): the place of each pair's images in `images`."""
        place = {name: index for index, name in enumerate(self.images)}
        return np.array([(place[pair.first], place[pair.second]) for pair in self.pairs])

    def files(self) -> list[Path]:
        """Return every file that the benchmark is read from."""
        return [
            f for f in (self.path, *self.pair_lists, *self.images.values()) if isinstance(f, Path)
        ]

    def read(self, name: str) -> bytes:
        """Return an image as it is stored."""
        source = self.images[name]
        if isinstance(source, bytes):
            return source
        with reading(source, UnreadableError):
            return source.read_bytes()

    def photo(self, name: str, data: bytes | None = None) -> Photo:
        """Decode an image, from `data` if it has been read already."""
        try:
            return decode(self.read(name) if data is None else data)
        except UnreadableError as error:
            raise UnreadableError(f"cannot read {name} in {self.path}: {error}") from error

    def locate(self, name: str, data: bytes | None = None) -> Located:
        """Decode an image and place its face. One that can't be found is put where others lie."""
        photo = self.photo(name, data)
        size, stored = size_of(photo.pixels), self.points.get(name)
        if self.framing or size in self.crop_sizes:
            face = Located(photo, arcface_points(size), self.framing or "aligned")
        elif stored is None:
            face = search(photo)
            if face.how == "centre" and self._usual_points is not None:
                face = replace(face, five=self._usual_points * size)
        elif is_outside(stored, photo.pixels):
            raise MaskgenError(
                f"the points stored for {name} lie outside that image in {self.path}: give "
                "--landmarks with the right ones"
            )
        else:
            face = Located(photo, stored, "landmarks")
        return face

    @cached_property
    def _usual_points(self) -> Points | None:
        """The median place of a sample's faces, in shares of the width and the height."""
        faces = (search(self.photo(name)) for name in self.sample())
        shares = [face.five / size_of(face.photo.pixels) for face in faces if face.how != "centre"]
        return np.median(shares, axis=0) if shares else None

    def sample(self) -> list[str]:
        """Return some images, always the same."""
        return random.Random(0).sample(sorted(self.images), min(len(self.images), _SAMPLE))

    def distinct_faces(self, placed: dict[str, Placed]) -> Iterator[tuple[str, bytes, Located]]:
        """Yield each picture once, with its file's bytes, and note all its names in `placed`."""
        seen: dict[bytes, Placed] = {}
        for name in self.images:
            data, face = self.read(name), None
            key = hashlib.sha256(data).digest() + np.array(self.points.get(name, 0)).tobytes()
            if key not in seen:
                face = self.locate(name, data)
                seen[key] = Placed(len(seen), "centre" if name in self.guessed else face.how)
            placed[name] = seen[key]
            if face:
                yield name, data, face

    def faceless(self, placed: Mapping[str, Placed]) -> list[str]:
        """Return the images that were cut at the centre, and refuse a set that is mostly those."""
        names = [name for name, at in placed.items() if at.how == "centre"]
        if len(names) > len(placed) / 2 and not self.framing:
            raise MaskgenError(
                f"no face was found in {len(names):,} of the {len(placed):,} images in "
                f"{self.path}: give --aligned if they are ArcFace crops, or else --landmarks"
            )
        return names


def open_benchmark(
    path: str | Path,
    pairs: locate.PairLists = None,
    landmarks: str | Path | None = None,
    settings: EvalSettings = _DEFAULTS,
) -> Benchmark:
    """Open a folder with a pair list, or an insightface `.bin`. Every image must be there.

    For `all_pairs`, a folder with no list gives all its images, and the list of `make-pairs`.
    """
    path = Path(path)
    if landmarks and (settings.aligned or settings.whole):
        raise SettingsError("--landmarks has no use beside --aligned or --whole: give only one")
    if path.is_dir():
        benchmark = _open_folder(path, pairs, landmarks, settings)
    elif not path.exists():
        raise MaskgenError(f"{path} does not exist")
    elif path.suffix.lower() != ".bin":
        raise SettingsError(f"{path} is not a data set: give a folder of images, or a .bin")
    elif pairs or landmarks:
        raise SettingsError(f"{path} holds its own pairs, unnamed: give no list or landmarks")
    else:
        benchmark = _open_bin(path)
    if settings.labels == "reverse":
        benchmark = replace(benchmark, pairs=[p._replace(same=not p.same) for p in benchmark.pairs])
    if settings.whole:
        return replace(benchmark, framing="whole")
    return _check_sample(benchmark, landmarks, settings.aligned)


def _check_sample(benchmark: Benchmark, landmarks: str | Path | None, aligned: bool) -> Benchmark:
    """Look at some images, to learn which are aligned crops and whether stored points fit."""
    if benchmark.crop_sizes:
        return replace(benchmark, framing="aligned") if aligned else benchmark
    sample = benchmark.sample()
    offsets: dict[Size | None, list[float]] = defaultdict(list)
    for name in () if landmarks else sample:
        pixels = benchmark.photo(name).pixels
        width, height = size = size_of(pixels)
        usual = 7 * width in (7 * height, 6 * height)  # as 112×112 or 96×112
        if (aligned or usual) and (offset := crop_offset(pixels)) is not None:
            offsets[None if aligned else size].append(offset)
    sizes = {size for size, found in offsets.items() if are_aligned(found)}
    if aligned and offsets and not sizes:
        raise MaskgenError(
            f"the images in {benchmark.path} are not ArcFace crops: leave out --aligned to have "
            "them aligned, or give --whole to use them as they are"
        )
    if aligned:
        return replace(benchmark, framing="aligned")
    photos = ((name, benchmark.photo(name)) for name in sample if name in benchmark.points)
    check_points(
        (
            (name, Located(photo, benchmark.points[name], "landmarks"))
            for name, photo in photos
            if size_of(photo.pixels) not in sizes and name not in benchmark.guessed
        ),
        landmarks or benchmark.path,
    )
    return replace(benchmark, crop_sizes=frozenset(filter(None, sizes)))


def _open_folder(
    path: Path, pairs: locate.PairLists, landmarks: str | Path | None, settings: EvalSettings
) -> Benchmark:
    root = locate.benchmark_root(path)
    built = (root / locate.PROTOCOL).is_file()
    if settings.all_pairs and not (
        pairs or (path / locate.ORIGIN).is_dir() or locate.find_pair_lists(path)
    ):
        from maskgen.benchmark.pairs.make import make_pairs

        lists: list[Path] = []
        columns: dict[str, list[str]] = {}
        listed, names = make_pairs(path, person=settings.person).pairs, list_images(path)
    else:
        lists = locate.require_pair_lists(path, pairs)
        packed, columns, _ = read_lists(lists, read_pairs(root / locate.PROTOCOL) if built else ())
        listed, names = list(packed), packed.names
    files = locate.find_images(path, names, aligned=not landmarks)
    if landmarks:
        points = read_points(Path(landmarks), files)
        if lacking := [name for name in files if name not in points]:
            raise MaskgenError(f"{landmarks} has no points for {some(lacking)}")
        return Benchmark(path, lists, listed, files, points, columns=columns)
    guessed = cut_at_centre(root, files) if built else frozenset()
    points = stored_points(path, root, files)
    ours = (
        built
        and is_run_folder(root)
        and all(f.parent.name == locate.ALIGNED for f in files.values())
    )
    sizes = frozenset([CROP] if ours else [])  # a build's own crops need no sample
    return Benchmark(path, lists, listed, files, points, None, sizes, guessed, columns)


def _open_bin(path: Path) -> Benchmark:
    images, same = read_bin(path)
    folds = assign_folds(np.array(same)).tolist()
    names = [f"image {index}" for index in range(len(images))]
    pairs = list(map(Pair, names[::2], names[1::2], same, folds))
    return Benchmark(path, [], pairs, dict(zip(names, images, strict=True)))
