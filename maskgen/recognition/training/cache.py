"""Align every input once, in parallel, and pack the crops. An interrupted run goes on."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from maskgen import __version__
from maskgen.containers.archives import split_key
from maskgen.containers.items import Item
from maskgen.containers.sources import open_inputs
from maskgen.dataset.settings import Execution
from maskgen.errors import MaskgenError, NoFaceError, UnreadableError
from maskgen.faces import Face
from maskgen.files import atomic
from maskgen.images import Image, decode
from maskgen.jobs.folder import Part, RunFolder, is_run_folder
from maskgen.jobs.manifest import MANIFEST, ManifestIndex, read_manifest, row_name, rows_at
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.runner import Plan, Shard, cut_shards, run_shards
from maskgen.recognition.settings import DataSettings
from maskgen.recognition.training.crops import RECORD, Crops
from maskgen.recognition.training.framing import fit, frame, has_dlib

FORMAT = 1


def digest(*values: Any) -> str:
    """Return a short name for JSON values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """Return a short name for a file's content."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise MaskgenError(f"cannot read {path}: {error.strerror}") from error


def describe_data(data: DataSettings) -> dict[str, Any]:
    """Return the settings as JSON values that do not depend on where files lie."""
    return asdict(replace(data, landmarks=None)) | {"landmarks": data.landmarks is not None}


@dataclass(frozen=True)
class _Task:
    item: Item
    stored: list[int]
    """Where its rows start in the manifest."""
    original: str | None
    """The photo from which `maskgen apply` made it."""

    def describe(self) -> tuple[str, int]:
        item = self.item
        return f"{item.name} {item.size} {item.stamp} {self.original}", item.size


@dataclass(frozen=True)
class _Align:
    data: DataSettings
    manifest: Path | None
    with_dlib: bool

    def __call__(self, tasks: list[_Task]) -> Part:
        part = Part()
        for task in tasks:
            row: dict[str, Any] = {"source": task.item.name, "status": "aligned", "faces": []}
            try:
                if any(_matches(task.item.name, pattern) for pattern in self.data.exclude):
                    row["status"] = "excluded"
                else:
                    row["person"] = self._add(part, task)
            except UnreadableError as error:
                row |= {"status": "unreadable", "reason": str(error)}
            except NoFaceError as error:
                row |= {"status": "no_face", "reason": str(error)}
            part.rows.append(row)
        return part

    def _add(self, part: Part, task: _Task) -> str | None:
        encoded = task.item.read()
        image = decode(encoded).pixels
        stored = self._stored(task, image, encoded)
        part.counts["not_stored"] += self.manifest is not None and stored is None
        crop, face = frame(image, self.data.framing, stored)
        if face is None:
            fitting = self.data.framing != "whole"
            face = fit(crop, fitting and self.with_dlib)
            part.counts["mean_face"] += fitting and not self.with_dlib
        if crop is not image:  # a crop that came ready keeps its own, smaller, bytes
            encoded = cv2.imencode(".png", crop[..., ::-1])[1].tobytes()
        original = task.original and task.original.encode(errors="surrogatepass")
        photo = int.from_bytes(hashlib.sha256(original or crop.tobytes()).digest()[:8])
        person = task.item.identity
        if self.data.person:
            match = re.search(self.data.person, task.item.name)
            person = match and match[min(match.re.groups, 1)]
        part.counts["no_person"] += not person
        record = np.array((0, len(encoded), -1, photo, face.box, face.landmarks), RECORD)
        part.layout.append([person, record.tobytes().hex()])
        part.blob += encoded
        return person

    def _stored(self, task: _Task, image: Image, encoded: bytes) -> Face | None:
        """Return the manifest's face, unless it was a guess or belongs to another picture."""
        size = list(image.shape[1::-1])
        for row in rows_at(self.manifest, task.stored) if self.manifest and task.stored else ():
            checksum = row.get("crc32")
            same = task.original or checksum is None or checksum == zlib.crc32(encoded)
            if same and row["faces"] and row.get("size", size) == size:
                try:
                    face = Face.from_dict(row["faces"][0])
                except MaskgenError as error:
                    raise MaskgenError(f"{self.manifest}, {row_name(row)}: {error}") from error
                if face.found_by != "centre":
                    return face
        return None


def _matches(name: str, pattern: str) -> bool:
    return fnmatch(name, pattern) or fnmatch(PurePosixPath(name).name, pattern)


def _originals(images: Path) -> dict[str, str]:
    """Map the outputs of `maskgen apply` to their photos, so that no split parts two variants."""
    folder = images if images.is_dir() else images.parent
    if not (is_run_folder(folder) and (folder / MANIFEST).exists()):
        return {}
    rows = (row for row in read_manifest(folder) if row.get("output"))
    return {str(row.get("key", row["output"])): row_name(row) for row in rows}


def cached_crops(
    images: Path,
    cache: Path,
    data: DataSettings,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Crops:
    """Return the crops of `images`, aligning them unless `cache` holds them already."""
    originals = _originals(images)
    manifest = data.landmarks
    if originals and manifest is None and data.framing != "whole":
        manifest = images if images.is_dir() else images.parent
    stored = ManifestIndex(manifest) if manifest else None
    job = _Align(data, stored.path if stored else None, has_dlib())
    settings = describe_data(data) | {
        "format": FORMAT,
        "images": str(images.resolve()),
        "manifest": stored and file_digest(stored.path),
        "dlib": job.with_dlib,
    }
    name = f"crops-{digest(settings, __version__, cv2.__version__)}"
    folder = RunFolder(cache / name, "train", settings, 0)

    def tasks() -> Iterator[_Task]:
        for item in open_inputs([images]):
            original = originals.get(split_key(item.name)[0] if item.shard else item.name)
            yield _Task(item, stored.offsets(original or item.name) if stored else [], original)

    def shards() -> Iterator[Shard[_Task]]:
        return cut_shards(tasks(), _Task.describe)

    plan = Plan.of(shards())
    if not plan.sizes:
        raise MaskgenError(f"{images} holds no images")
    inputs, index = digest(plan.sizes), folder.path / "index.json"
    if not _is_current(folder, inputs):
        # The files are named after their inputs, so a run that still uses the old ones stops
        # with an error, and never reads new crops under old labels.
        for stale in index, *folder.path.glob("*.crops"), *folder.path.glob("*.records"):
            stale.unlink(missing_ok=True)
        run_shards(
            folder, job, shards(), plan, Execution(jobs), lambda _, *a: progress("aligning", *a)
        )
        summary = _pack(folder, plan, inputs) | {
            "inputs": inputs,
            "has_landmarks": data.framing != "whole",
        }
        folder.write(index.name, json.dumps(summary).encode())
        folder.finish()
    crops = Crops(folder.path)
    if not crops.counts["aligned"]:
        raise MaskgenError(
            f"no face in {images} could be aligned: {folder.manifest} has the reasons. "
            "Tight crops need --aligned or --whole"
        )
    return crops


def _is_current(folder: RunFolder, inputs: str) -> bool:
    """Tell whether the cache is whole, and was made from these inputs."""
    try:
        crops = Crops(folder.path)
        if crops.inputs != inputs or len(crops) != crops.counts["aligned"]:
            return False
        crops.pixels(len(crops) - 1)
    except (MaskgenError, OSError, ValueError, KeyError, TypeError):
        return False
    return folder.manifest.exists()


def _pack(folder: RunFolder, plan: Plan, inputs: str) -> dict[str, Any]:
    """Join the shards' parts, and return what `Crops` needs to know about them."""
    people: dict[str, int] = {}
    content = hashlib.sha256()
    with (
        atomic(folder.path / f"{inputs}.crops", folder.state) as crops_path,
        atomic(folder.path / f"{inputs}.records", folder.state) as records_path,
        crops_path.open("wb") as crops,
        records_path.open("wb") as records,
    ):
        for part in folder.parts(plan.sizes):
            block = np.frombuffer(bytearray.fromhex("".join(r for _, r in part.layout)), RECORD)
            block["offset"] = crops.tell() + np.cumsum(block["size"]) - block["size"]
            block["person"] = [
                people.setdefault(p, len(people)) if p else -1 for p, _ in part.layout
            ]
            for file, data in (crops, part.blob), (records, block.tobytes()):
                file.write(data)
                content.update(data)
    folder.write_manifest(part.rows for part in folder.parts(plan.sizes))
    tally = folder.tally(plan.sizes)
    summary = {"counts": dict(tally.counts), "problems": tally.problems}
    return summary | {"people": list(people), "digest": content.hexdigest()[:16]}
