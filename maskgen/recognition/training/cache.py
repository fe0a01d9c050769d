"""Align every input once, in parallel, and pack the crops. An interrupted run goes on."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from maskgen import __version__
from maskgen.containers.people import person_in, person_pattern
from maskgen.containers.sources import open_inputs
from maskgen.errors import MaskgenError, NoFaceError, UnreadableError
from maskgen.images import decode
from maskgen.jobs.folder import RunFolder
from maskgen.jobs.job import Job, Task, summarise
from maskgen.jobs.parts import Output, Part
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.runner import run_job
from maskgen.jobs.settings import Execution
from maskgen.jobs.stored import Annotated, Originals, Stored, StoredFaces
from maskgen.masking.augment import RandomMask
from maskgen.masking.masker import Masker, rng_for
from maskgen.recognition.settings import DataSettings
from maskgen.recognition.training.crops import INDEX, RECORD, Crops
from maskgen.recognition.training.framing import frame, frame_masked, locate

FORMAT = 2

_VARIANT = re.compile(r"(?s)(.+)_v[0-9]+(\.[^/]*)")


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
    values = asdict(data) | {"landmarks": data.landmarks is not None}
    del values["zip_encoding"]  # the names that it gives are part of each input's fingerprint
    return values


@dataclass(slots=True)
class _Task(Task):
    stored: Stored | Annotated | None = None
    original: str | None = None
    """The photo from which `maskgen apply` made it. No split parts two variants of one."""
    person: str | None = None
    """Who it shows by its path. A container's label comes first, unless `--person` is given."""

    def details(self) -> object:
        return self.original, self.person


@dataclass
class _Align(Job[_Task]):
    data: DataSettings
    has_manifest: bool
    mask: RandomMask | None

    stage, seal = "aligning", INDEX
    packs = cache = True

    def __post_init__(self) -> None:
        self.threaded = self.data.framing == "mtcnn"

    def work(self, tasks: list[tuple[_Task, Output]]) -> None:
        for task, out in tasks:
            row: dict[str, Any] = {"source": task.item.name, "status": "aligned", "faces": []}
            try:
                if _is_excluded(task.item.name, self.data):
                    row["status"] = "excluded"
                else:
                    row["person"] = self._add(task, out)
            except UnreadableError as error:
                row |= {"status": "unreadable", "reason": str(error)}
            except NoFaceError as error:
                row |= {"status": "no_face", "reason": str(error)}
            out.rows.append(row)

    def _add(self, task: _Task, out: Output) -> str | None:
        encoded = task.item.read()
        image = decode(encoded).pixels
        stored = task.stored.faces(encoded, image) if task.stored else None
        out.counts["not_stored"] += self.has_manifest and stored is None
        if stored and not stored.faces:
            raise NoFaceError(stored.reason)
        framing = self.data.framing
        located = stored.faces[0] if stored else locate(image, framing)
        crop, face = frame(image, framing, located)
        original = task.original and task.original.encode(errors="surrogatepass")
        photo = int.from_bytes(hashlib.sha256(original or crop.tobytes()).digest()[:8])
        if self.mask:
            mask = partial(self.mask, rng=rng_for(self.mask.seed or 0, photo))
            crop, face, found = frame_masked(image, framing, located, mask)
            out.counts["lost_under_mask"] += not found
        if crop is not image:  # a crop that came ready keeps its own, smaller, bytes
            encoded = cv2.imencode(".png", crop[..., ::-1])[1].tobytes()
        person = (not self.data.person and task.item.label) or task.person
        out.counts["no_person"] += not person
        record = np.array((0, len(encoded), -1, photo, face.box, face.landmarks), RECORD)
        out.append([person, record.tobytes().hex()], encoded)
        return person

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        people: dict[str, int] = {}
        content, summary = hashlib.sha256(), summarise(parts)
        with out.open("crops") as crops, out.open("records") as records:
            for part in parts:
                notes = [note for note, _ in part.notes()]
                block = np.frombuffer(bytearray.fromhex("".join(r for _, r in notes)), RECORD)
                block["offset"] = crops.tell() + np.cumsum(block["size"]) - block["size"]
                block["person"] = [people.setdefault(p, len(people)) if p else -1 for p, _ in notes]
                pixels = b"".join(data for _, data in part.pieces())
                for file, data in (crops, pixels), (records, block.tobytes()):
                    file.write(data)
                    content.update(data)
        # Named after their content, so that a run which still uses the old files stops with an
        # error, and never reads new crops under old labels.
        name = content.hexdigest()[:16]
        for kind in "crops", "records":
            out.rename(kind, f"{name}.{kind}")
        index: dict[str, Any] = {"digest": name, "people": list(people), "counts": summary.counts}
        index |= {"problems": summary.problems, "has_landmarks": self.data.framing != "whole"}
        out.write(INDEX, json.dumps(index).encode())
        return super().join(parts, out)


def _is_excluded(name: str, data: DataSettings) -> bool:
    return any(fnmatch(name, p) or fnmatch(PurePosixPath(name).name, p) for p in data.exclude)


def cached_crops(
    images: Path,
    cache: Path,
    data: DataSettings,
    jobs: int | None = None,
    progress: Progress = silent,
    needs_people: bool = True,
    mask: RandomMask | None = None,
) -> Crops:
    """Return the crops of `images`, aligning them unless `cache` holds them already.

    With `mask`, each photo is masked before it is aligned. The crops keep the bare ones' order.
    """
    items = open_inputs([images], data.zip_encoding)
    names = (i.name for i in items if i.folder and not (i.label or _is_excluded(i.name, data)))
    rule = person_pattern(names, data.person or (None if needs_people else "folder"), images)
    originals, manifest = Originals(images), data.landmarks
    if originals and manifest is None and data.framing != "whole":
        manifest = originals.manifest
    stored = StoredFaces(manifest) if manifest else None
    job = _Align(data, bool(stored), mask)
    settings = describe_data(data) | {
        "format": FORMAT,
        "images": str(images.resolve()),
        "manifest": stored and file_digest(stored.path),
    }
    if mask:
        settings |= {"mask": Masker(mask.settings).record(), "seed": mask.seed}
    name = f"crops-{digest(settings, __version__, cv2.__version__)}"
    folder = RunFolder(cache / name, "train", settings)

    def tasks() -> Iterator[_Task]:
        item = None
        for item in open_inputs([images], data.zip_encoding):
            task = _Task(item, f"{item.shard}/{item.name}" if item.shard else item.name)
            task.person = person_in(item.name, rule)
            task.original = originals.find(item)
            if stored:
                task.stored = stored.find(item, task.original)
            # Variants that were moved away from their manifest are still told by their names.
            if not task.original and (variant := _VARIANT.fullmatch(task.name)):
                task.original = variant[1] + variant[2]
            yield task
        if not item:
            raise MaskgenError(f"{images} holds no images")
        if stored and data.landmarks:
            stored.check_used()

    run_job(folder, job, tasks, Execution(jobs), progress)
    crops = Crops(folder.path)
    if not crops.counts["aligned"]:
        raise MaskgenError(
            f"no face in {images} could be aligned: {folder.manifest} has the reasons. "
            "Tight crops need --aligned or --whole"
        )
    return crops
