"""What a worker does with each input of `apply`."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from maskgen.dataset import labels
from maskgen.dataset.folder import Part
from maskgen.dataset.manifest import Row, row_name, rows_at
from maskgen.dataset.settings import ApplySettings
from maskgen.dataset.sinks import Sink
from maskgen.dataset.tasks import Task
from maskgen.errors import MaskgenError, NoFaceError, UnreadableError
from maskgen.faces import Face, centre_face
from maskgen.faces.search import Search, search
from maskgen.images import Photo, decode, encode
from maskgen.masker import Masker, rng_for
from maskgen.masking.draw import Coverage


@dataclass(frozen=True)
class ApplyJob:
    settings: ApplySettings
    masker: Masker
    sink: Sink
    landmarks: Path | None = None

    def __call__(self, tasks: list[Task]) -> Part:
        part = Part()
        for task in tasks:
            try:
                if task.item.is_image:
                    part.rows += self._rows(part, task)
                else:
                    self.sink.carry(part, task)
            except UnreadableError as error:
                fields = {"status": "unreadable", "reason": str(error)}
                place = self.sink.hold_place(part, task)
                variants = range(self.settings.variants)
                part.rows += [self._row(task, variant) | fields | place for variant in variants]
        for row in part.rows:
            count_row(part, row)
        return part

    def _row(self, task: Task, variant: int) -> Row:
        row: Row = {"source": task.item.name, "output": None, "status": None, "faces": []}
        if task.name != task.item.name:
            row["name"] = task.name
        if self.settings.variants > 1:
            row["variant"] = variant + 1
        return row

    def _rows(self, part: Part, task: Task) -> list[Row]:
        data = task.item.read()
        checksum = zlib.crc32(data)
        if rows := self._earlier_rows(part, task, checksum):
            return rows
        photo = decode(data)
        settings = self.settings
        rng = rng_for(settings.seed, task.item.name)
        templates = self._templates(rng)
        found = None
        for variant, template in enumerate(templates):
            row = self._row(task, variant)
            row |= {"size": list(photo.pixels.shape[1::-1]), "crc32": checksum}
            wanted = rng.random() < settings.probability
            if found is None and (wanted or settings.labels):
                found = self._faces(part, task, photo)
            pixels = photo.pixels.copy() if settings.variants > 1 else photo.pixels
            covered = (
                self._draw(row, pixels, found.faces, rng, template) if found and wanted else []
            )
            if found and found.others:
                row["other_faces"] = found.others
            if covered:
                row["status"] = "masked"
                if row["faces"][0]["found_by"] == "centre":
                    row["reason"] = "no face was found, so the mask is at the centre"
                output = encode(replace(photo, pixels=pixels))
            else:
                row |= _NO_FACE if wanted else {"status": "unmasked"}
                if found and not wanted:
                    row["faces"] = [face.to_dict() for face in found.faces]
                if wanted and settings.no_face == "skip" and settings.format == "folder":
                    rows.append(row)
                    continue
                output = encode(photo) if photo.tagged else data
            row |= self.sink.add(part, task, variant, output)
            if settings.labels:
                row["label"] = labels.label_name(row["output"])
                self.sink.write(part, row["label"], labels.coverage_png(pixels.shape, covered))
            rows.append(row)
        return rows

    def _templates(self, rng: np.random.Generator) -> list[str]:
        """Choose each variant's template. None repeats until all have been used."""
        names = self.masker.names
        order = rng.random(len(names)).argsort()
        return [names[order[variant % len(names)]] for variant in range(self.settings.variants)]

    def _draw(
        self, row: Row, pixels: np.ndarray, faces: list[Face], rng: np.random.Generator, first: str
    ) -> list[Coverage]:
        """Mask the faces, and list them in the row. The main face is drawn last, on top."""
        draws = [self.masker.choose(rng, None if n else first) for n in range(len(faces))]
        covered = []
        for face, draw in zip(faces[::-1], draws[::-1], strict=True):
            try:
                covered.append(self.masker.paint(pixels, face, draw))
            except NoFaceError:
                continue
            row["faces"].insert(0, face.to_dict() | vars(draw))
            if self.settings.labels:
                row["faces"][0]["outline"] = labels.outline(covered[-1])
        return covered

    def _faces(self, part: Part, task: Task, photo: Photo) -> Search:
        found = self._stored_faces(task, photo)
        if found is None:
            part.counts["searched"] += self.landmarks is not None
            found = search(photo.pixels, self.settings.find)
        if not found.faces and self.settings.no_face == "centre":
            return Search([centre_face(photo.pixels.shape)])
        return found

    def _stored_faces(self, task: Task, photo: Photo) -> Search | None:
        """Return an earlier run's faces, unless it saw no photo of this size or left some out."""
        if not (self.landmarks and task.stored):
            return None
        size = list(photo.pixels.shape[1::-1])
        everyone = self.settings.find.faces == "all"
        for row in rows_at(self.landmarks, task.stored):
            try:
                faces = [Face.from_dict(fields) for fields in row["faces"]]
            except MaskgenError as error:
                raise MaskgenError(f"{self.landmarks}, {row_name(row)}: {error}") from error
            faces = [face for face in faces if face.found_by != "centre"]
            others = row.get("other_faces", 0)
            if faces and row.get("size", size) == size and not (everyone and others):
                return Search(faces) if everyone else Search(faces[:1], others + len(faces) - 1)
        return None

    def _earlier_rows(self, part: Part, task: Task, checksum: int) -> list[Row]:
        """Return this folder's rows for an input that is unchanged and still has its outputs."""
        if not task.earlier:
            return []
        rows = rows_at(self.sink.folder.manifest, task.earlier)
        files = [row[field] for row in rows for field in ("output", "label") if row.get(field)]
        if len(rows) != self.settings.variants or any(r.get("crc32") != checksum for r in rows):
            return []
        if not all((self.sink.folder.path / file).exists() for file in files):
            return []
        part.counts["kept"] += 1
        part.files += files
        return rows


_NO_FACE = {"status": "no_face", "reason": "no face was found"}


def count_row(part: Part, row: Row) -> None:
    """Count what the summary mentions, beyond the status."""
    part.counts["with_others"] += "other_faces" in row
    part.counts["guessed"] += row["status"] == "masked" and "reason" in row
    part.counts["copied"] += row["status"] == "no_face" and row["output"] is not None
    part.counts["renamed"] += "name" in row and row["output"] is not None and "key" not in row
