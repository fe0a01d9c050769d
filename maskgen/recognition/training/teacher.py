"""A teacher's embeddings of the unmasked crops: computed once, in parallel, and resumable."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.datasets import Located
from maskgen.dataset.settings import Execution
from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.files import atomic
from maskgen.images import Photo
from maskgen.jobs.folder import Part, RunFolder
from maskgen.jobs.progress import Progress
from maskgen.jobs.runner import Plan, Shard, cut_shards, run_shards
from maskgen.models.device import pick_device
from maskgen.models.embedder import Embedder
from maskgen.models.registry import load_model
from maskgen.recognition.training.cache import digest, file_digest
from maskgen.recognition.training.crops import Crops


def source_name(spec: str) -> str:
    """Identify a model by its name, or by its file's content."""
    return f"sha256:{file_digest(Path(spec))}" if Path(spec).suffix else spec


@lru_cache(maxsize=1)
def _model(spec: str, device: str, name: str) -> Embedder:
    """Load once in each process. `name` changes when the file does."""
    return load_model(spec, device)


@dataclass(frozen=True)
class Teacher:
    """A model that each worker loads for itself."""

    spec: str
    device: str
    name: str

    @classmethod
    def load(cls, spec: str, device: str) -> "Teacher":
        """Check now, before any long job, that the model loads."""
        device = "cpu" if spec == "dlib" else device
        load_model(spec, device)
        return cls(spec, device, source_name(spec))

    def embed(self, crops: list[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """Return unit embeddings of aligned crops, which are framed anew as the model wants."""
        model = _model(self.spec, self.device, self.name)
        located = (Located(Photo(crop), ARCFACE_POINTS, "aligned") for crop in crops)
        faces = [face.framed(model.size, model.points) for face in located]
        return _unit(model(np.stack(faces)))


def _unit(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32)


@dataclass(frozen=True)
class _Embed:
    teacher: Teacher
    folder: Path

    def __call__(self, indices: list[int]) -> Part:
        crops = _open(self.folder, (self.folder / "index.json").stat().st_mtime_ns)
        embeddings = self.teacher.embed([crops.pixels(index) for index in indices])
        if not np.isfinite(embeddings).all():
            raise MaskgenError(f"the teacher {self.teacher.spec} gives embeddings that hold NaN")
        return Part(blob=bytearray(embeddings.tobytes()), layout=[embeddings.shape[1]])


@lru_cache(maxsize=1)
def _open(folder: Path, stamp: int) -> Crops:
    """Read a cache's list of people once in each process, and not once for each shard."""
    return Crops(folder)


def cached_targets(crops: Crops, teacher: Teacher, jobs: int | None, progress: Progress) -> Path:
    """Return a `.npy` file of unit vectors, one for each crop.

    The mean embedding is taken away first. Some models, dlib's among them, put every face in a
    narrow cone, where a student that always answered with the mean would score nearly 1.
    """
    settings = {"teacher": teacher.name, "crops": crops.digest}
    folder = RunFolder(crops.folder / f"teacher-{digest(settings)}", "train", settings, 0)
    path = folder.path / "targets.npy"
    if path.exists():
        return path

    def shards() -> Iterator[Shard[int]]:
        return cut_shards(range(len(crops)), lambda index: (str(index), 0))

    plan = Plan.of(shards())
    run_shards(
        folder,
        _Embed(teacher, crops.folder),
        shards(),
        plan,
        Execution(jobs if pick_device(teacher.device).type == "cpu" else 1),
        lambda _, *a: progress("teacher", *a),
    )

    _model.cache_clear()

    def blocks() -> Iterator[NDArray[np.float32]]:
        for part in folder.parts(plan.sizes):
            yield np.frombuffer(part.blob, np.float32).reshape(-1, part.layout[0])

    mean = np.sum([block.sum(0, np.float64) for block in blocks()], axis=0) / len(crops)
    with atomic(path, folder.state) as temporary, temporary.open("wb") as file:
        header = {"descr": "<f2", "fortran_order": False, "shape": (len(crops), len(mean))}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(_unit(block - mean).astype("<f2").tobytes() for block in blocks())
    folder.finish()
    return path
