"""A pair list with its images, from a folder or a `.bin`, and each face as a model wants it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from maskgen.benchmark import locate
from maskgen.benchmark.metrics import check_folds
from maskgen.benchmark.pairs import Pair, assign_folds, read_pairs
from maskgen.benchmark.pairs.binfile import read_bin
from maskgen.errors import MaskgenError, SettingsError, UnreadableError
from maskgen.faces import Face, mtcnn
from maskgen.faces.align import ARCFACE_POINTS, ARCFACE_SIZE, centre_face, similarity, warp
from maskgen.faces.search import prominence
from maskgen.images import Image, Photo, Points, decode
from maskgen.jobs.manifest import MANIFEST, read_manifest

CROP = (ARCFACE_SIZE, ARCFACE_SIZE)


def arcface_points(size: tuple[int, int]) -> Points:
    """Return the five points of an aligned crop of this width and height, such as 96×112."""
    width, height = size
    return ARCFACE_POINTS * (height / ARCFACE_SIZE) + ((width - height) / 2, 0)


@dataclass(frozen=True, eq=False)
class Located:
    """A picture, its face's five points, and where those came from."""

    photo: Photo
    five: Points
    how: str
    """"aligned", "landmarks", "mtcnn", or "centre" where no face was found."""

    def framed(self, size: tuple[int, int] = CROP, points: Points | None = None) -> Image:
        """Return the face at a width and height, with its five points moved onto `points`."""
        pixels = self.photo.pixels
        if points is None and self.how == "aligned" and pixels.shape[1::-1] == size:
            return pixels
        matrix = similarity(self.five, arcface_points(size) if points is None else points)
        return warp(pixels, matrix, max(size))[: size[1], : size[0]]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Pairs, and the means to read every image that they name."""

    path: Path
    pair_list: Path | None
    pairs: list[Pair]
    images: Mapping[str, Path | bytes]
    points: Mapping[str, Points] = field(default_factory=dict)
    aligned: bool = False
    """Every image is an aligned crop, whatever its size."""
    trust_crops: bool = True
    """A 112×112 image is an aligned crop, even if it has stored points."""

    def __post_init__(self) -> None:
        try:
            check_folds(self.same, self.folds)
        except MaskgenError as error:
            raise MaskgenError(f"{self.pair_list or self.path}: {error}") from error

    @property
    def same(self) -> np.ndarray:
        return np.array([pair.same for pair in self.pairs])

    @property
    def folds(self) -> np.ndarray:
        return np.array([pair.fold for pair in self.pairs])

    def read(self, name: str) -> bytes:
        """Return an image as it is stored."""
        source = self.images[name]
        try:
            return source if isinstance(source, bytes) else source.read_bytes()
        except OSError as error:
            raise UnreadableError(f"cannot read {error.filename}: {error.strerror}") from error

    def photo(self, name: str, data: bytes | None = None) -> Photo:
        """Decode an image, from `data` if it has been read already."""
        try:
            return decode(self.read(name) if data is None else data)
        except UnreadableError as error:
            raise UnreadableError(f"cannot read {name} in {self.path}: {error}") from error

    def locate(self, name: str, data: bytes | None = None) -> Located:
        """Decode an image and place its face. A face that can't be found is taken as central."""
        photo = self.photo(name, data)
        shape, stored = photo.pixels.shape, self.points.get(name)
        if self.aligned or (shape[:2] == CROP and (self.trust_crops or stored is None)):
            return Located(photo, arcface_points((shape[1], shape[0])), "aligned")
        if stored is not None:
            return Located(photo, stored, "landmarks")
        try:
            five = search_five_points(photo.pixels)
        except MaskgenError as error:
            raise MaskgenError(
                f"{name} in {self.path} is not a 112×112 crop and has no stored points. Give "
                f"--landmarks or --aligned, or let MTCNN align it: {error}"
            ) from error
        if five is None:
            return Located(photo, centre_face(shape).five_points, "centre")
        return Located(photo, five, "mtcnn")


def open_benchmark(
    path: str | Path,
    pairs: str | Path | None = None,
    landmarks: str | Path | None = None,
    aligned: bool = False,
) -> Benchmark:
    """Open a folder with a pair list, or an insightface `.bin`. Every image must be there."""
    path = Path(path)
    if path.is_file():
        if path.suffix.lower() != ".bin":
            raise SettingsError(f"{path} is not a data set: give a folder of images, or a .bin")
        if pairs or landmarks:
            raise SettingsError(f"{path} holds its own aligned pairs: give no list or landmarks")
        return _open_bin(path)
    if not path.is_dir():
        raise MaskgenError(f"{path} does not exist")
    if landmarks and aligned:
        raise SettingsError("aligned crops need no landmarks: give one or the other")
    pair_list = locate.require_pair_list(path, pairs)
    root = locate.benchmark_root(path)
    listed = _with_protocol(read_pairs(pair_list), root / locate.PROTOCOL)
    names = (name for pair in listed for name in pair[:2])
    files = locate.find_images(path, names, aligned=not landmarks)
    if landmarks:
        points = locate.read_points(Path(landmarks), files)
        if lacking := [name for name in files if name not in points]:
            raise MaskgenError(f"{landmarks} has no points for {locate.some(lacking)}")
    else:
        points = _stored_points(path, root, files)
    return Benchmark(path, pair_list, listed, files, points, aligned, trust_crops=not landmarks)


def _open_bin(path: Path) -> Benchmark:
    images, same = read_bin(path)
    folds = assign_folds(np.array(same)).tolist()
    names = [f"image {index}" for index in range(len(images))]
    pairs = list(map(Pair, names[::2], names[1::2], same, folds))
    return Benchmark(path, None, pairs, dict(zip(names, images, strict=True)), aligned=True)


def _with_protocol(pairs: list[Pair], path: Path) -> list[Pair]:
    """Add a built benchmark's scenarios, and its folds too if the list is the whole of it."""
    if not path.is_file():
        return pairs
    built = read_pairs(path)
    if [pair[:3] for pair in pairs] == [pair[:3] for pair in built]:
        return built
    scenarios = {pair[:3]: pair.scenario for pair in built}
    return [p._replace(scenario=p.scenario or scenarios.get(p[:3], "")) for p in pairs]


def _stored_points(folder: Path, root: Path, files: dict[str, Path]) -> dict[str, Points]:
    """Take the points of `build-mlfw`, of `apply`, or of CALFW, whichever the folder has."""
    photos = {name: file for name, file in files.items() if file.parent.name != locate.ALIGNED}
    if not photos:
        return {}
    if (root / locate.LANDMARKS).is_file():
        return locate.read_points(root / locate.LANDMARKS, photos)
    if not (folder / MANIFEST).is_file():
        return locate.calfw_points(folder, photos)
    wanted = {file.relative_to(folder).as_posix() for file in photos.values()}
    stored = {
        folder / row["output"]: Face.from_dict(row["faces"][0]).five_points
        for row in read_manifest(folder)
        if str(row.get("output")) in wanted and row["faces"]
    }
    return {name: stored[file] for name, file in photos.items() if file in stored}


def search_five_points(image: Image) -> Points | None:
    """Find the subject. A large face at the centre spares the costly search for small ones."""
    height, width = image.shape[:2]
    found = mtcnn.detect(image, min(height, width) / 5)
    if not any(d.box[0] < width / 2 < d.box[2] and d.box[1] < height / 2 < d.box[3] for d in found):
        found += mtcnn.detect(image)
    best = max(found, key=lambda detection: prominence(detection.box, image.shape), default=None)
    return None if best is None else best.five_points
