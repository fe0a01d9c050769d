"""Build an MLFW-style benchmark from photos and a pair list."""

import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from maskgen.benchmark import locate
from maskgen.benchmark.locate import ALIGNED, LANDMARKS, ORIGIN, PAIRS, PROTOCOL
from maskgen.benchmark.pairs import Pair, format_pairs, in_fold_order, read_pairs
from maskgen.benchmark.protocol import Appearance, plan_benchmark
from maskgen.benchmark.settings import BuildSettings
from maskgen.containers.items import Item, file_item
from maskgen.dataset.settings import Execution
from maskgen.errors import MaskgenError, NoFaceError, UnreadableError
from maskgen.faces import Face, centre_face, face_from_five, find_face
from maskgen.faces.align import align
from maskgen.images import Image, Photo, Points, decode, encode
from maskgen.jobs.folder import Part, RunFolder, check_apart
from maskgen.jobs.manifest import Row, read_manifest
from maskgen.jobs.runner import Plan, Progress, cut_shards, run_shards
from maskgen.masking.masker import Masker, rng_for
from maskgen.settings import FindSettings

_DEFAULTS = BuildSettings()


@dataclass(frozen=True)
class Built:
    """A finished benchmark."""

    folder: Path
    pairs: list[Pair]
    """In fold order, with their new names and their scenarios."""
    masked: int
    """How many of the images, two for each pair, wear a mask."""
    found_by: Counter[str]
    """The source photos, counted by how their face was found."""


def build_mlfw(
    images: str | Path,
    out: str | Path,
    pairs: str | Path | None = None,
    settings: BuildSettings = _DEFAULTS,
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Built:
    """Build a benchmark in `out`, as `maskgen build-mlfw` does. Calling it again resumes.

    `pairs` is a pair list, and defaults to the one in `images`. No pair is ever left out: a
    missing or unreadable photo is an error.

    >>> build_mlfw("lfw", "lfw-masked", "pairs.txt").masked  # doctest: +SKIP
    9000
    """
    images, execution = Path(images), Execution(jobs=jobs)
    check_apart(Path(out), [images])
    listed = read_pairs(locate.require_pair_list(images, pairs))
    files = locate.find_images(images, (name for p in listed for name in p[:2]), aligned=False)
    masker = Masker(settings.mask)
    masker.check()
    rng = rng_for(settings.seed, "protocol")
    renamed, appearances = plan_benchmark(listed, masker.names, settings.protocol, rng)
    renamed = in_fold_order(renamed)
    table = format_pairs(renamed, ("fold", "scenario"))
    recorded = {
        "protocol": settings.protocol,
        "detector": settings.detector,
        "mask": masker.record(),
        "pairs_crc32": zlib.crc32(format_pairs(listed, ("fold",))),
    }
    folder = RunFolder(out, "build-mlfw", recorded, settings.seed)

    points = locate.calfw_points(images, files)
    tasks: dict[Path, _Task] = {}
    for appearance in appearances:
        file = files[appearance.photo]
        if file not in tasks:
            item = file_item(str(file.absolute()), file.relative_to(images).as_posix())
            tasks[file] = _Task(item, points.get(appearance.photo))
        tasks[file].appearances.append(appearance)
    if not _is_current(folder, list(tasks.values())):
        _run(_Job(folder, masker, settings), list(tasks.values()), execution, progress)

    found_by, masked, lines = {}, 0, []
    for row in read_manifest(folder.manifest):
        found_by[row["source"]] = row["faces"][0]["found_by"]
        masked += row["status"] == "masked"
        numbers = (f"{value:.2f}" for point in row["five_points"] for value in point)
        lines.append("\t".join([row["output"].removeprefix(f"{ORIGIN}/"), *numbers]) + "\n")
    folder.start()
    folder.write(LANDMARKS, "".join(sorted(lines)).encode())
    folder.write(PROTOCOL, table)
    folder.write(PAIRS, format_pairs(renamed))  # last, so an unfinished folder cannot be scored
    folder.finish()
    return Built(folder.path, renamed, masked, Counter(found_by.values()))


@dataclass(frozen=True)
class _Task:
    """One photo, and every image that is made from it."""

    item: Item
    five: Points | None
    """The data set's own points for it."""
    appearances: list[Appearance] = field(default_factory=list)

    def describe(self) -> tuple[str, int]:
        item, five = self.item, None if self.five is None else self.five.tolist()
        return f"{item.name} {item.size} {item.stamp} {five} {self.appearances}", item.size

    def checksum(self, data: bytes) -> int:
        return zlib.crc32(b"" if self.five is None else self.five.tobytes(), zlib.crc32(data))


@dataclass(frozen=True)
class _Job:
    folder: RunFolder
    masker: Masker
    settings: BuildSettings

    def __call__(self, tasks: list[_Task]) -> Part:
        part = Part()
        for task in tasks:
            try:
                part.rows += self._rows(part, task)
            except (UnreadableError, NoFaceError) as error:
                row = {"source": task.item.name, "output": None, "status": "unreadable"}
                part.rows += [row | {"reason": str(error), "faces": []}] * len(task.appearances)
        return part

    def _rows(self, part: Part, task: _Task) -> list[Row]:
        data = task.item.read()
        photo = decode(data)
        face, five = self._face(photo.pixels, task.five)
        common: Row = {"five_points": five.round(2).tolist(), "crc32": task.checksum(data)}
        if face.found_by in ("five-points", "centre"):
            common["reason"] = "the detector did not find the face"

        def files(pixels: Image, original: bytes | None = None) -> tuple[bytes, bytes]:
            full = original or encode(replace(photo, pixels=pixels, format="JPEG"))
            return full, encode(Photo(align(pixels, five), "JPEG"))

        rows, bare = [], None
        for appearance in task.appearances:
            entry = face.to_dict()
            if appearance.template is None:
                as_it_is = data if photo.format == "JPEG" and not photo.tagged else None
                made = bare = bare or files(photo.pixels, as_it_is)
            else:
                own, twin = (
                    self.masker.choose(rng_for(self.settings.seed, name), appearance.template)
                    for name in (appearance.name, appearance.twin or appearance.name)
                )
                draw = replace(own, color=twin.color)
                made, entry = files(self.masker.draw(photo.pixels, face, draw)), entry | vars(draw)
            names = [f"{size}/{appearance.name}" for size in (ORIGIN, ALIGNED)]
            for name, content in zip(names, made, strict=True):
                self.folder.write(name, content)
            part.files += names
            status = "unmasked" if appearance.template is None else "masked"
            row = {"source": task.item.name, "output": names[0], "status": status}
            rows.append(row | common | {"faces": [entry]})
        return rows

    def _face(self, pixels: Image, given: Points | None) -> tuple[Face, Points]:
        """Return the face to mask and the points to align by. There is always one."""
        face = find_face(pixels, FindSettings(detector=self.settings.detector))
        if given is not None:
            reach = np.linalg.norm(given[:2].mean(axis=0) - given[3:].mean(axis=0))
            # A face far from the data set's own points is a bystander's.
            if face is None or np.linalg.norm((face.five_points - given).mean(axis=0)) > reach:
                return face_from_five(given), given
        face = face or centre_face(pixels.shape)
        return face, face.five_points.round(2)


def _run(job: _Job, tasks: list[_Task], execution: Execution, progress: Progress | None) -> None:
    folder, shards = job.folder, list(cut_shards(tasks, _Task.describe))
    plan = Plan.of(shards)
    folder.start()
    (folder.path / PAIRS).unlink(missing_ok=True)
    run_shards(folder, job, shards, plan, execution, progress)
    folder.write_manifest(part.rows for part in folder.parts(plan.sizes))
    if problems := folder.tally(plan.sizes).problems:
        for name in plan.sizes:  # so that they are tried again, even if only a permission changes
            if folder.tally([name]).problems:
                (folder.state / name).unlink()
        raise MaskgenError(
            f"some photos are unreadable, and no pair may be left out ({'; '.join(problems)}). "
            f"{folder.manifest} lists them all: mend them, and run the same command again"
        )


def _is_current(folder: RunFolder, tasks: list[_Task]) -> bool:
    """Tell whether a finished folder has all its images, made from these very photos."""
    if not folder.is_finished:
        return False
    made = {row["output"]: row.get("crc32") for row in read_manifest(folder.manifest)}
    for task in tasks:
        try:
            checksum = task.checksum(task.item.read())
        except UnreadableError:
            return False
        for _, name, *_ in task.appearances:
            present = all((folder.path / size / name).exists() for size in (ORIGIN, ALIGNED))
            if not present or made.get(f"{ORIGIN}/{name}") != checksum:
                return False
    return True
