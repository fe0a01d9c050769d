"""What a worker does with each input of `apply`."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from maskgen.dataset import labels
from maskgen.dataset.settings import ApplySettings
from maskgen.dataset.sinks import Sink
from maskgen.dataset.tasks import ApplyTask
from maskgen.errors import NoFaceError, UnreadableError
from maskgen.faces import Face, centre_face
from maskgen.faces.search import NO_SUBJECT, NOT_ALIGNED, Search, search
from maskgen.files import is_too_long
from maskgen.images import Image, decode, encode
from maskgen.jobs.job import Job
from maskgen.jobs.manifest import Row
from maskgen.jobs.parts import Output, Part
from maskgen.jobs.stored import eye_pixels
from maskgen.masking.draw import Coverage
from maskgen.masking.masker import Masker, rng_for


@dataclass
class ApplyJob(Job[ApplyTask]):
    """Decodes each photo, finds its faces and draws its variants."""

    settings: ApplySettings
    masker: Masker
    sink: Sink
    landmarks: bool = False
    same_search: bool = False
    """The landmarks come from the search that this run would make, so its misses stand."""

    def __post_init__(self) -> None:
        self.stage, self.packs = "masking", self.settings.format != "folder"

    def targets(self, task: ApplyTask) -> Iterator[str]:
        for name in self.sink.targets(task):
            yield name
            if self.settings.labels:
                yield from (labels.label_name(name), labels.COCO)

    def work(self, tasks: list[tuple[ApplyTask, Output]]) -> None:
        for task, out in tasks:
            try:
                data = task.item.read()
                if len(task.name) > 50 and any(map(is_too_long, self.targets(task))):
                    raise UnreadableError("its output's name would be too long: shorten its own")
                if task.item.is_image:
                    out.rows += self._variants(task, out, data)
                else:
                    self.sink.carry(out, task)
            except UnreadableError as error:
                fields = {"status": "unreadable", "reason": str(error)}
                fields |= self.sink.hold_place(out, task)
                out.rows = [self._row(task, variant) | fields for variant in range(task.results)]

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        return self.sink.join(parts, out)

    def finish(self, manifest: Path, out: Output) -> None:
        if self.settings.labels:
            with out.open(labels.COCO) as file:
                labels.write_coco(manifest, file)

    def _row(self, task: ApplyTask, variant: int) -> Row:
        item = task.item
        row: Row = {"source": item.name, "output": None, "status": None, "faces": []}
        if task.name != item.name:
            row["name"] = task.name
        if item.shard and task.name != f"{item.shard}/{item.name}":
            row["shard"] = item.shard
        if self.settings.variants > 1:
            row["variant"] = variant + 1
        return row

    def _chosen(self, task: ApplyTask) -> list[bool]:
        """Tell which of a photo's variants are to get a mask."""
        settings = self.settings
        if settings.probability == 1:
            return [True] * settings.variants
        chances = rng_for(settings.seed, task.item.name, "chosen").random(settings.variants)
        return (chances < settings.probability).tolist()

    def _faces(self, task: ApplyTask, out: Output, data: bytes, pixels: Image) -> Search:
        if stored := task.stored:
            if found := stored.faces(data, pixels, self.settings.find.faces == "all"):
                return found
            if self.same_search and stored.is_miss(data):
                return Search([])
        out.counts["searched"] += self.landmarks
        return search(pixels, self.settings.find)

    def _variants(self, task: ApplyTask, out: Output, data: bytes) -> Iterator[Row]:
        """Draw and store each variant. No template repeats until all are used."""
        photo, found, wanted = decode(data), Search([]), self._chosen(task)
        names, settings = self.masker.names, self.settings
        if settings.labels or any(wanted):
            found = self._faces(task, out, data, photo.pixels)
            if not found.faces and settings.no_face == "centre":
                found = Search([centre_face(photo.pixels.shape)])
        rng = rng_for(settings.seed, task.item.name)
        order = rng.random(len(names)).argsort()
        about: Row = {"size": list(photo.pixels.shape[1::-1]), "crc32": zlib.crc32(data)}
        if found.faces:
            about["eye_pixels"] = eye_pixels(photo.pixels, found.faces[0]).hex()
        if found.others:
            about["other_faces"] = found.others
        if found.rejected:
            about["rejected_faces"] = found.rejected
            out.counts["rejected"] += found.rejected
        for variant, chosen in enumerate(wanted):
            row = self._row(task, variant) | about
            pixels = photo.pixels.copy() if self.settings.variants > 1 else photo.pixels
            template = names[order[variant % len(names)]]
            covered = self._draw(row, pixels, found.faces if chosen else [], rng, template)
            if not chosen:
                row |= {"status": "unmasked", "faces": [face.to_dict() for face in found.faces]}
            elif not covered:
                row |= {"status": "no_face", "reason": row.get("reason", found.reason)}
                out.counts["not_aligned"] += found.reason == NOT_ALIGNED
                out.counts["no_subject"] += found.reason == NO_SUBJECT
            else:
                row["status"] = "masked"
                if found.faces[0].found_by == "centre":
                    row["reason"] = "no face was found, so the mask is at the centre"
                    out.counts["guessed"] += 1
            out.counts["with_others"] += bool(found.others)
            if (row["status"], settings.no_face, settings.format) != ("no_face", "skip", "folder"):
                changed = covered or photo.tagged
                made = encode(replace(photo, pixels=pixels)) if changed else data
                row |= self.sink.add(out, task, variant, made)
                out.counts["copied"] += row["status"] == "no_face"
                out.counts["renamed"] += "name" in row and "key" not in row
                if settings.labels:
                    row["label"] = labels.label_name(row["output"])
                    out.write(row["label"], labels.coverage_png(pixels.shape, covered))
            yield row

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
