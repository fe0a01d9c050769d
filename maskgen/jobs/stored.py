"""The one look-up of stored faces: a photo's rows in a manifest, and whether they still fit it."""

import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from maskgen.containers.items import Item, split_key
from maskgen.containers.recordio import RecordItem
from maskgen.containers.run_file import is_run_folder, read_run
from maskgen.errors import MaskgenError
from maskgen.faces import Face
from maskgen.faces.annotations import Annotations, read_annotations
from maskgen.faces.given import Annotation
from maskgen.faces.search import NO_FACE, Search, check_for_masks, complete
from maskgen.images import Image
from maskgen.jobs.index import Index
from maskgen.jobs.manifest import (
    MANIFEST,
    Row,
    is_manifest,
    manifest_file,
    row_name,
    rows_at,
    rows_with_offsets,
)
from maskgen.masking.light import sample

_BROWS_AND_EYES = np.r_[17:27, 36:48]
_SAME_PHOTO = 6  # mean difference in levels, which saving as a JPEG again stays within
_ROWS_CHECKED_FIRST = 100


def eye_pixels(pixels: Image, face: Face) -> bytes:
    """Return the green at the brows and eyes. It tells a photo even when masked or resaved."""
    return sample(pixels, face.landmarks[_BROWS_AND_EYES])[:, 1].tobytes()


class Stored(NamedTuple):
    """One photo's rows in a manifest, for any process to read."""

    path: Path
    offsets: list[int]

    def faces(self, data: bytes, pixels: Image, everyone: bool = False) -> Search | None:
        """Return the faces, unless they are guesses or another photo's, or some were left out."""
        for row in rows_at(*self):
            if "crc32" not in row:  # the user wrote it, so nothing says that it fits this photo
                given = annotations_in(self.path, row)
                if given and row.get("size") in (None, list(pixels.shape[1::-1])):
                    return complete(pixels, given, everyone, ranked=True)
                continue
            faces = [face for face in _faces(self.path, row) if face.found_by != "centre"]
            others = row.get("other_faces")
            others = int(others) if isinstance(others, int | float) and 0 < others < 1e6 else 0
            if faces and _is_of(row, data, pixels, faces[0]) and not (everyone and others):
                if row["crc32"] != zlib.crc32(data) or faces[0].wears_mask is None:
                    faces = check_for_masks(pixels, faces)
                return Search(faces) if everyone else Search(faces[:1], others + len(faces) - 1)
        return None

    def is_miss(self, data: bytes) -> bool:
        """Tell whether a search of this very file found nothing."""
        miss = NO_FACE, zlib.crc32(data)
        return any((row.get("reason"), row.get("crc32")) == miss for row in rows_at(*self))


class Annotated(NamedTuple):
    """One photo's faces in a table or a COCO file."""

    given: list[Annotation]

    def faces(self, data: bytes, pixels: Image, everyone: bool = False) -> Search:
        return complete(pixels, self.given, everyone, ranked=False)

    def is_miss(self, data: bytes) -> bool:
        return False


class StoredFaces:
    """What `--landmarks` names: a manifest of any length, its folder, a table or a COCO file."""

    def __init__(self, path: str | Path) -> None:
        self.path = manifest_file(Path(path)).absolute()
        self._given: Annotations = {} if is_manifest(self.path) else read_annotations(self.path)
        self._index = Index(self._given_names() if self._given else self._names())
        self._owners: dict[str, str] = {}

    @property
    def only_subjects(self) -> bool:
        """Whether this is the manifest of a run that did not look for every face."""
        run = read_run(self.path.parent) if self.path.name == MANIFEST else None
        find = run and run.get("settings", {}).get("find")
        return bool(find and find.get("faces") == "main")

    def _given_names(self) -> Iterator[tuple[str, tuple[int]]]:
        self._listed = list(self._given)
        for number, name in enumerate(self._listed):
            yield name, (number,)
            yield from ((f"/{end}", (number,)) for end in _endings(name)[1:])

    def _find_given(self, name: str) -> Annotated | None:
        """Match paths by their ends, since the other tool may have started in another folder."""
        stem = name.rpartition(".")[0] or name  # VGGFace2's lists have no suffixes
        ways = (way for each in (name, stem) for way in (each, f"/{each}", *_endings(each)))
        found = next(filter(None, map(self._index.get, ways)), [])
        listed = [self._listed[number] for (number,) in found]
        if len(listed) > 1:
            raise MaskgenError(
                f"{self.path} has {listed[0]} and {listed[1]}, and {name} may be either: give "
                "the folder above as the input"
            )
        if listed and (other := self._owners.setdefault(listed[0], name)) != name:
            raise MaskgenError(
                f"{self.path} has {listed[0]}, which may be {other} or {name}: give whole paths"
            )
        return Annotated(self._given[listed[0]]) if listed else None

    def _names(self) -> Iterator[tuple[str, tuple[int]]]:
        for _, row in islice(rows_with_offsets(self.path), _ROWS_CHECKED_FIRST):
            annotations_in(self.path, row)  # so that a wrong form stops a run before it starts
        for offset, row in rows_with_offsets(self.path, fractions=False):
            yield row_name(row), (offset,)
            if "shard" in row:
                yield f"{row['shard']}/{row.get('source')}", (offset,)

    def find(self, item: Item, name: str | None = None) -> Stored | Annotated | None:
        """Return an item's rows. `name` is what the run calls it, if that is not its own."""
        if self._given:
            return self._find_given(name or (f"{item.shard}/" if item.shard else "") + item.name)
        in_shard = item.shard and self._index.get(f"{item.shard}/{item.name}")
        if (found := in_shard or self._index.get(name or item.name)) or (
            item.shard and (found := self._index.get(item.name))
        ):
            stored = Stored(self.path, [offset for (offset,) in found])
        else:
            return None
        if item.shard and not in_shard and "crc32" not in (row := next(rows_at(*stored))):
            self._check_one_shard(row_name(row), item.shard)
        return stored

    def _check_one_shard(self, name: str, shard: str) -> None:
        if (other := self._owners.setdefault(name, shard)) != shard:
            raise MaskgenError(
                f"{self.path} has a row for {name}, which is in both {other} and {shard}: give "
                "each row a `shard`"
            )

    def check_used(self) -> None:
        """Refuse the manifest if `find` has found nothing in it."""
        if not self._index.asked.any():
            raise MaskgenError(
                f"{self.path} has no row for any of these photos: give the inputs that it names"
            )


class Originals:
    """Traces what `maskgen apply` wrote back to its photos, from any place in the run's folder."""

    def __init__(self, path: Path) -> None:
        self._path = path = path.resolve()
        self._folder = next(filter(is_run_folder, (path, *path.parents)), path)
        self.manifest = self._folder / MANIFEST
        known = is_run_folder(self._folder) and self.manifest.exists()
        rows = rows_with_offsets(self.manifest) if known else ()
        outputs = ((row["output"], row.get("key"), at) for at, row in rows if row.get("output"))
        self._index = Index((f"{output}/{key}", (at,)) for output, key, at in outputs)

    def __bool__(self) -> bool:
        return bool(len(self._index.asked))

    def find(self, item: Item) -> str | None:
        """Return the name of the photo from which an item was made."""
        if not self:
            return None
        place = PurePosixPath(self._path.relative_to(self._folder).as_posix())
        key, extension = split_key(item.name)
        if isinstance(item, RecordItem):
            wanted = f"{Path(item.data.path).name}/{item.name}"  # type: ignore[union-attr]
        elif item.shard:
            wanted = f"{item.shard}/{key}"
        else:
            wanted = f"{place / item.name}/None"
        rows = list(rows_at(self.manifest, (at for (at,) in self._index.get(wanted))))
        if len(rows) > 1:  # a sample with several photos
            rows = [row for row in rows if split_key(row["source"])[1] == extension]
        return row_name(rows[0]) if rows else None


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _faces(path: Path, row: Row, read: Callable[[Any], Any] = Face.from_dict) -> list[Any]:
    try:
        return [read(fields) for fields in row["faces"]]
    except MaskgenError as error:
        raise MaskgenError(f"{path}, {row_name(row)}: {error}") from error


def annotations_in(path: Path, row: Row) -> list[Annotation]:
    """Return what a manifest's row says of its faces, without those that were guessed."""
    given = zip(_faces(path, row, Annotation.from_dict), row["faces"], strict=True)
    return [annotation for annotation, fields in given if fields.get("found_by") != "centre"]


def _is_of(row: Row, data: bytes, pixels: Image, face: Face) -> bool:
    if row.get("size") not in (None, list(pixels.shape[1::-1])):
        return False
    if row["crc32"] in (None, zlib.crc32(data)):
        return True
    try:
        stored = row.get("eye_pixels") or row["glimpse"]  # its name in 0.2.0
        then = np.frombuffer(bytes.fromhex(stored), np.uint8).astype(int)
        now = np.frombuffer(eye_pixels(pixels, face), np.uint8)
        return bool(np.abs(then - now).mean() <= _SAME_PHOTO)
    except (KeyError, TypeError, ValueError):
        return False
