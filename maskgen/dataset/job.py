"""What a worker does with each input of `apply`."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from maskgen.dataset import coco, labels, yolo
from maskgen.dataset.settings import ApplySettings
from maskgen.dataset.sinks import Sink
from maskgen.dataset.tasks import ApplyTask, group_of
from maskgen.errors import NoFaceError, UnreadableError
from maskgen.faces import Face, centre_face
from maskgen.faces.search import (
    NO_SUBJECT,
    NOT_ALIGNED,
    Search,
    confirm_masks,
    search_in_steps,
    suspect_masks,
)
from maskgen.files import is_too_long
from maskgen.images import Image, Photo, decode, encode
from maskgen.jobs.job import Job
from maskgen.jobs.manifest import Row
from maskgen.jobs.parts import Output, Part
from maskgen.jobs.stored import eye_pixels
from maskgen.masking.choice import Draw
from maskgen.masking.draw import Coverage
from maskgen.masking.masker import Masker, paint_in_steps, rng_for
from maskgen.settings import BARE
from maskgen.steps import IN_ORDER, TOGETHER, Steps, run_in_lockstep

ALREADY_MASKED = "it wears a mask already"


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
        self.stage, self.packs = "masking", not self.settings.loose

    def targets(self, task: ApplyTask) -> Iterator[str]:
        for name in self.sink.targets(task):
            yield name
            if self.settings.labels:
                yield from (self.sink.map_path(name), *coco.COCO_FILES)
            if self.settings.format == "yolo":
                yield from (yolo.label_path(name), yolo.DATA_FILE)

    def work(self, tasks: list[tuple[ApplyTask, Output]]) -> None:
        run_in_lockstep(self._steps(task, out) for task, out in tasks)

    def _steps(self, task: ApplyTask, out: Output) -> Steps[None]:
        try:
            data = task.item.read()
            if len(task.name) > 50 and any(map(is_too_long, self.targets(task))):
                raise UnreadableError("its output's name would be too long: shorten its own")
            if task.item.is_image:
                yield from self._variants(task, out, data)
            else:
                yield from self._turn_to_write()
                self.sink.carry(out, task)
        except UnreadableError as error:
            fields = {"status": "unreadable", "reason": str(error)}
            yield from self._turn_to_write()
            fields |= self.sink.hold_place(out, task)
            out.rows = [self._row(task, variant) | fields for variant in range(task.results)]

    def _turn_to_write(self) -> Steps[None]:
        """A container's pieces must be written in the order of the inputs."""
        yield
        if self.packs:
            yield IN_ORDER

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        return self.sink.join(parts, out)

    def finish(self, manifest: Path, out: Output) -> None:
        if self.settings.labels:
            for name, split in coco.COCO_FILES.items():
                with out.open(name) as file:
                    coco.write_coco(manifest, split, file)
        if self.settings.format == "yolo":
            out.write(yolo.DATA_FILE, yolo.data_file(manifest))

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
        rng = rng_for(settings.seed, group_of(task.item, settings), "chosen")
        return (rng.random(settings.variants) < settings.probability).tolist()

    def _faces(self, task: ApplyTask, out: Output, data: bytes, pixels: Image) -> Steps[Search]:
        if stored := task.stored:
            if found := stored.faces(data, pixels, self.settings.find.faces == "all"):
                return found
            if self.same_search and stored.is_miss(data):
                return Search([])
        out.counts["searched"] += self.landmarks
        return (yield from search_in_steps(pixels, self.settings.find))

    def _draws(self, task: ApplyTask, faces: int) -> Iterator[list[Draw | None]]:
        """Choose each variant's masks. No template repeats on the main face until all are used."""
        settings, masker = self.settings, self.masker
        rng = rng_for(settings.seed, group_of(task.item, settings))
        order = rng.random(len(masker.names)).argsort()
        for variant, chosen in enumerate(self._chosen(task)):
            first = masker.names[order[variant % len(order)]]
            if not chosen:
                yield [None] * faces
            elif settings.same_mask == "folder":  # only the camera's noise differs
                grain = zlib.crc32(ascii(task.item.name).encode()) % 2**16
                yield [replace(masker.choose(rng, first), grain_seed=grain)] * faces
            else:
                yield [masker.choose(rng, None if n else first) for n in range(faces)]

    def _variants(self, task: ApplyTask, out: Output, data: bytes) -> Steps[None]:
        """Draw and store each variant."""
        photo, found, wanted, settings = decode(data), Search([]), self._chosen(task), self.settings
        yield photo.pixels.nbytes
        if settings.labels or any(wanted):
            found = yield from self._faces(task, out, data, photo.pixels)
            judge = suspect_masks if settings.labels else confirm_masks
            found = replace(found, faces=judge(photo.pixels, found.faces))
            if not found.faces and settings.no_face == "centre":
                found = Search([centre_face(photo.pixels.shape)])
        yield TOGETHER
        about: Row = {"size": list(photo.pixels.shape[1::-1]), "crc32": zlib.crc32(data)}
        if found.faces:
            about["eye_pixels"] = eye_pixels(photo.pixels, found.faces[0]).hex()
        if found.others:
            about["other_faces"] = found.others
        if found.rejected:
            about["rejected_faces"] = len(found.rejected)
            out.counts["rejected"] += len(found.rejected)
        searched = settings.labels and not settings.find.aligned
        ignored = labels.ignore_regions(photo.pixels, found) if searched else []
        for variant, draws in enumerate(self._draws(task, len(found.faces))):
            row = self._row(task, variant) | about
            keep = settings.variants > 1 or settings.labels
            pixels = photo.pixels.copy() if keep else photo.pixels
            covered = yield from self._draw(row, pixels, found.faces, draws)
            if covered:
                row["status"] = "masked"
                if found.faces[0].found_by == "centre":
                    row["reason"] = "no face was found, so the mask is at the centre"
                    out.counts["guessed"] += 1
            elif row["faces"] or not wanted[variant]:
                row["status"] = "unmasked"
            else:
                row |= {"status": "no_face", "reason": row.get("reason", found.reason)}
                out.counts["not_aligned"] += found.reason == NOT_ALIGNED
                out.counts["no_subject"] += found.reason == NO_SUBJECT
            out.counts["with_others"] += bool(found.others)
            out.counts["already_masked"] += sum(map(labels.keeps_own_mask, row["faces"]))
            if not (row["status"] == "no_face" and settings.no_face == "skip" and settings.loose):
                if settings.labels:
                    row["split"] = task.split
                    row["ignore"] = ignored + row.get("ignore", [])
                yield from self._store(task, variant, row, out, photo, pixels, covered, data)
            out.rows.append(row)

    def _draw(
        self, row: Row, pixels: Image, faces: list[Face], draws: list[Draw | None]
    ) -> Steps[list[Coverage]]:
        """Mask the faces, and list them in the row. The main face is drawn last, on top."""
        covered = []
        for face, draw in zip(faces[::-1], draws[::-1], strict=True):
            entry, coverage = face.to_dict(), None
            if draw and face.wears_mask and not self.settings.remask:
                row["reason"] = ALREADY_MASKED
            elif draw and draw.wear != BARE:
                try:
                    coverage = yield from paint_in_steps(self.masker, pixels, face, draw)
                except NoFaceError as error:
                    row["reason"] = str(error)
                    if self.settings.labels:
                        row.setdefault("ignore", []).append(labels.face_box(face, pixels.shape))
                    continue
                covered.append(coverage)
                entry |= vars(draw)
            if self.settings.labels:
                entry["label_box"] = labels.face_box(face, pixels.shape, coverage)
                entry |= {"outline": labels.outline(coverage)} if coverage else {}
            row["faces"].insert(0, entry)
        if covered and row.get("reason") == ALREADY_MASKED:
            del row["reason"]
        return covered

    def _store(
        self,
        task: ApplyTask,
        variant: int,
        row: Row,
        out: Output,
        photo: Photo,
        pixels: Image,
        covered: list[Coverage],
        data: bytes,
    ) -> Steps[None]:
        """Write one image and its labels, and note in the row where they are."""
        settings, changed = self.settings, bool(covered) or photo.tagged
        if settings.format == "yolo":
            changed |= yolo.hide_ignored(pixels, row)
            if photo.format not in ("JPEG", "PNG"):
                photo, changed = replace(photo, format="PNG"), True
        yield TOGETHER
        made = encode(replace(photo, pixels=pixels)) if changed else data
        yield from self._turn_to_write()
        row |= self.sink.add(out, task, variant, made)
        out.counts["copied"] += row["status"] == "no_face"
        out.counts["renamed"] += "name" in row and "key" not in row
        if settings.labels:
            row["label"] = self.sink.map_path(row["output"])
            before = photo.pixels if settings.label_map == "changed" else None
            out.write(row["label"], labels.label_map(pixels, covered, before))
            out.counts.update(f"class_{name}" for name, _ in labels.labelled(row))
            out.counts.update({task.split: 1, "ignored": len(labels.ignored(row))})
        if settings.format == "yolo":
            out.write(yolo.label_path(row["output"]), yolo.label_file(row))
