"""A teacher's embeddings of the unmasked crops: computed once, in parallel, and resumable."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.datasets.alignment import Located
from maskgen.containers.items import Item
from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.images import Photo
from maskgen.jobs.folder import RunFolder
from maskgen.jobs.job import Job, Task
from maskgen.jobs.parts import Output, Part
from maskgen.jobs.progress import Progress
from maskgen.jobs.runner import SHARD_RESULTS, run_job
from maskgen.jobs.settings import Execution
from maskgen.models.device import pick_device
from maskgen.models.embedder import Embedder
from maskgen.models.registry import load_model, model_file
from maskgen.recognition.training.cache import digest, file_digest
from maskgen.recognition.training.crops import Crops

_TARGETS = "targets.npy"


def source_name(spec: str) -> str:
    """Identify a model by its name, or by its file's content."""
    return f"sha256:{file_digest(path)}" if (path := model_file(spec)) else spec


def load_teacher(spec: str, device: str) -> Embedder:
    """Load a model on the student's device, unless it has only the CPU to run on."""
    if device == "cuda" and (path := model_file(spec)) and path.suffix.lower() == ".onnx":
        device = "auto"  # only onnxruntime-gpu has CUDA
    return load_model(spec, "cpu" if spec == "dlib" else device)


@lru_cache(maxsize=1)
def _model(spec: str, device: str, name: str) -> Embedder:
    """Load once in each process. `name` changes when the file does."""
    return load_teacher(spec, device)


@dataclass(frozen=True)
class Teacher:
    """A model that each worker loads for itself."""

    spec: str
    device: str
    name: str

    @classmethod
    def load(cls, spec: str, device: str) -> "Teacher":
        """Check now, before any long job, that the model loads."""
        load_teacher(spec, device)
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


@dataclass
class _Embed(Job[Task]):
    """A task is a block of crops, and has the number of its first as its name."""

    teacher: Teacher
    folder: Path
    digest: str

    stage, seal = "teacher", _TARGETS
    packs = cache = threaded = True

    def work(self, tasks: list[tuple[Task, Output]]) -> None:
        crops = _open(self.folder, self.digest)
        for task, out in tasks:
            numbers = range(int(task.name), int(task.name) + task.results)
            embeddings = self.teacher.embed([crops.pixels(number) for number in numbers])
            if not np.isfinite(embeddings).all():
                raise MaskgenError(f"the teacher {self.teacher.spec} gives embeddings with NaN")
            out.append(embeddings.shape, embeddings.tobytes())

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        def blocks() -> Iterator[NDArray[np.float32]]:
            pieces = (piece for part in parts for piece in part.pieces())
            return (np.frombuffer(data, np.float32).reshape(shape) for shape, data in pieces)

        count = len(_open(self.folder, self.digest))
        mean = np.asarray(sum(block.sum(0, np.float64) for block in blocks())) / count
        with out.open(_TARGETS) as file:
            header = {"descr": "<f2", "fortran_order": False, "shape": (count, len(mean))}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(_unit(block - mean).astype("<f2").tobytes() for block in blocks())
        return iter(())


@lru_cache(maxsize=1)
def _open(folder: Path, digest: str) -> Crops:
    """Read a cache's list of people once in each process, and not once for each shard."""
    if (crops := Crops(folder)).digest != digest:
        raise MaskgenError(f"another run has changed the cache {folder}")
    return crops


def cached_targets(crops: Crops, teacher: Teacher, jobs: int | None, progress: Progress) -> Path:
    """Return a `.npy` file of unit vectors, one for each crop.

    The mean embedding is taken away first. Some models, dlib's among them, put every face in a
    narrow cone, where a student that always answered with the mean would score nearly 1.
    """
    settings = {"teacher": teacher.name, "crops": crops.digest}
    folder = RunFolder(crops.folder / f"teacher-{digest(settings)}", "train", settings)

    def tasks() -> Iterator[Task]:
        for start in range(0, len(crops), SHARD_RESULTS):
            yield Task(Item("", b""), str(start), min(SHARD_RESULTS, len(crops) - start))

    execution = Execution(
        jobs if teacher.spec == "dlib" or pick_device(teacher.device).type == "cpu" else 1
    )
    run_job(folder, _Embed(teacher, crops.folder, crops.digest), tasks, execution, progress)
    _model.cache_clear()
    return folder.path / _TARGETS
