"""What a worker does with each input of `apply`."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskgen.dataset import labels
from maskgen.dataset.settings import ApplySettings
from maskgen.dataset.sinks import Sink
from maskgen.dataset.tasks import Task
from maskgen.errors import NoFaceError, UnreadableError
from maskgen.faces import Face, centre_face, dlib_models
from maskgen.faces.search import Search, search
from maskgen.images import Image, Photo, decode, encode
from maskgen.jobs.folder import Part
from maskgen.jobs.manifest import Row, rows_at
from maskgen.jobs.stored import NO_FACE, glimpse, stored_faces, stored_miss
from maskgen.masking.draw import Coverage
from maskgen.masking.masker import Masker, rng_for

_PIXELS_AT_ONCE = 8_000_000


class _Output(NamedTuple):
    row: Row
    data: bytes | None
    """The encoded image, if one is to be written."""
    covered: list[Coverage]


@dataclass
class _Input:
    """One task on its way through the stages. It has a photo only if there is drawing to do."""

    task: Task
    data: bytes = b""
    photo: Photo | None = None
    found: Search | None = None
    earlier: list[Row] = field(default_factory=list)
    fault: UnreadableError | None = None


@dataclass(frozen=True)
class ApplyJob:
    """Takes photos through each stage together, which keeps that stage in the processor's cache."""

    settings: ApplySettings
    masker: Masker
    sink: Sink
    landmarks: Path | None = None
    same_search: bool = False
    """The landmarks come from the search that this run would make, so its misses stand."""

    def __call__(self, tasks: list[Task]) -> Part:
        part, group, pixels = Part(), [], 0
        for task in tasks:
            group.append(entry := self._read(part, task))
            pixels += entry.photo.pixels.size // 3 if entry.photo else 0
            if pixels >= _PIXELS_AT_ONCE or task is tasks[-1]:
                self._finish(part, group)
                group, pixels = [], 0
        for row in part.rows:
            count_row(part, row)
        return part

    def preload(self) -> None:
        """Load now what the first shard would, so that forked workers share one copy."""
        self.masker.preload()
        if not self.landmarks:
            dlib_models.preload(detector=not self.settings.find.aligned)

    def _read(self, part: Part, task: Task) -> _Input:
        entry = _Input(task)
        if task.item.is_image:
            try:
                entry.data = task.item.read()
                entry.earlier = self._earlier_rows(part, task, entry.data)
                entry.photo = None if entry.earlier else decode(entry.data)
            except UnreadableError as error:
                entry.fault = error
        return entry

    def _finish(self, part: Part, group: list[_Input]) -> None:
        self._find(part, group)
        for entry in group:
            try:
                if entry.fault:
                    raise entry.fault
                if not entry.task.item.is_image:
                    self.sink.carry(part, entry.task)
                outputs = self._outputs(entry, entry.photo) if entry.photo else ()
                stored = [self._store(part, entry, *output) for output in enumerate(outputs)]
                rows = entry.earlier + stored
            except UnreadableError as error:
                fields = {"status": "unreadable", "reason": str(error)}
                fields |= self.sink.hold_place(part, entry.task)
                variants = range(self.settings.variants)
                rows = [self._row(entry.task, variant) | fields for variant in variants]
            self._remove_stale(entry.task, rows)
            part.rows += rows

    def _row(self, task: Task, variant: int) -> Row:
        row: Row = {"source": task.item.name, "output": None, "status": None, "faces": []}
        if task.name != task.item.name:
            row["name"] = task.name
        if self.settings.variants > 1:
            row["variant"] = variant + 1
        return row

    def _chosen(self, task: Task) -> list[bool]:
        """Tell which of a photo's variants are to get a mask."""
        settings = self.settings
        if settings.probability == 1:
            return [True] * settings.variants
        chances = rng_for(settings.seed, task.item.name, "chosen").random(settings.variants)
        return (chances < settings.probability).tolist()

    def _find(self, part: Part, group: list[_Input]) -> None:
        unknown, everyone = [], self.settings.find.faces == "all"
        for entry in group:
            if entry.photo and (self.settings.labels or any(self._chosen(entry.task))):
                if self.landmarks and (offsets := entry.task.stored):
                    entry.found = stored_faces(
                        self.landmarks, offsets, entry.data, entry.photo.pixels, everyone
                    )
                    missed = entry.found is None and self.same_search
                    if missed and stored_miss(self.landmarks, offsets, entry.data):
                        entry.found = self._or_guess(Search([]), entry.photo.pixels)
                if entry.found is None:
                    unknown.append((entry, entry.photo.pixels))
        part.counts["searched"] += len(unknown) if self.landmarks else 0
        searches = search([pixels for _, pixels in unknown], self.settings.find) if unknown else []
        for (entry, pixels), found in zip(unknown, searches, strict=True):
            entry.found = self._or_guess(found, pixels)

    def _or_guess(self, found: Search, pixels: Image) -> Search:
        guess = not found.faces and self.settings.no_face == "centre"
        return Search([centre_face(pixels.shape)]) if guess else found

    def _outputs(self, entry: _Input, photo: Photo) -> Iterator[_Output]:
        """Draw each variant. No template repeats until all are used."""
        found, names, settings = entry.found or Search([]), self.masker.names, self.settings
        rng = rng_for(self.settings.seed, entry.task.item.name)
        order = rng.random(len(names)).argsort()
        about: Row = {"size": list(photo.pixels.shape[1::-1]), "crc32": zlib.crc32(entry.data)}
        if found.faces:
            about["glimpse"] = glimpse(photo.pixels, found.faces[0]).hex()
        if found.others:
            about["other_faces"] = found.others
        for variant, chosen in enumerate(self._chosen(entry.task)):
            row = self._row(entry.task, variant) | about
            pixels = photo.pixels.copy() if self.settings.variants > 1 else photo.pixels
            template = names[order[variant % len(names)]]
            covered = self._draw(row, pixels, found.faces if chosen else [], rng, template)
            if not chosen:
                row |= {"status": "unmasked", "faces": [face.to_dict() for face in found.faces]}
            elif not covered:
                row |= {"status": "no_face", "reason": row.get("reason", NO_FACE)}
            else:
                row["status"] = "masked"
                if found.faces[0].found_by == "centre":
                    row["reason"] = "no face was found, so the mask is at the centre"
            data = None
            if (row["status"], settings.no_face, settings.format) != ("no_face", "skip", "folder"):
                changed = covered or photo.tagged
                data = encode(replace(photo, pixels=pixels)) if changed else entry.data
            yield _Output(row, data, covered)

    def _store(self, part: Part, entry: _Input, variant: int, output: _Output) -> Row:
        row, data, covered = output
        if data is None:
            return row
        row |= self.sink.add(part, entry.task, variant, data)
        if self.settings.labels:
            row["label"] = labels.label_name(row["output"])
            self.sink.write(part, row["label"], labels.coverage_png(row["size"][::-1], covered))
        return row

    def _draw(
        self, row: Row, pixels: Image, faces: list[Face], rng: np.random.Generator, first: str
    ) -> list[Coverage]:
        """Mask the faces, and list them in the row. The main face is drawn last, on top."""
        draws = [self.masker.choose(rng, None if n else first) for n in range(len(faces))]
        covered = []
        for face, draw in zip(faces[::-1], draws[::-1], strict=True):
            try:
                covered.append(self.masker.paint(pixels, face, draw))
            except NoFaceError as error:
                row["reason"] = str(error)
                continue
            row["faces"].insert(0, face.to_dict() | vars(draw))
            if self.settings.labels:
                row["faces"][0]["outline"] = labels.outline(covered[-1])
        return covered

    def _remove_stale(self, task: Task, rows: list[Row]) -> None:
        """Remove what an earlier run made of an input that now gives no output."""
        if not task.earlier or any(row["output"] for row in rows):
            return
        folder = self.sink.folder
        for variant, row in enumerate(rows_at(folder.manifest, task.earlier)):
            if row["output"] == (name := self.sink.path(task, variant)):
                (folder.path / name).unlink(missing_ok=True)
                (folder.path / labels.label_name(name)).unlink(missing_ok=True)

    def _earlier_rows(self, part: Part, task: Task, data: bytes) -> list[Row]:
        """Return this folder's rows for an input that is unchanged and still has its outputs."""
        if not task.earlier:
            return []
        rows = rows_at(self.sink.folder.manifest, task.earlier)
        checksum = zlib.crc32(data)
        files = [row[name] for row in rows for name in ("output", "label") if row.get(name)]
        if len(rows) != self.settings.variants or any(r.get("crc32") != checksum for r in rows):
            return []
        if not all((self.sink.folder.path / file).exists() for file in files):
            return []
        part.counts["kept"] += 1
        part.files += files
        return rows


def count_row(part: Part, row: Row) -> None:
    """Count what the summary mentions, beyond the status."""
    part.counts["with_others"] += "other_faces" in row
    part.counts["guessed"] += any(face["found_by"] == "centre" for face in row["faces"])
    part.counts["copied"] += row["status"] == "no_face" and row["output"] is not None
    part.counts["renamed"] += "name" in row and row["output"] is not None and "key" not in row
