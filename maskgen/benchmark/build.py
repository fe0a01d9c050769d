"""Build an MLFW-style benchmark from photos and a pair list."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from maskgen.benchmark.datasets import locate
from maskgen.benchmark.datasets.locate import ALIGNED, LANDMARKS, ORIGIN, PAIRS, PROTOCOL
from maskgen.benchmark.datasets.points import calfw_points
from maskgen.benchmark.pairs import Pair, read_lists
from maskgen.benchmark.pairs.pair import pair_lines
from maskgen.benchmark.protocol import Appearance, Plan
from maskgen.benchmark.settings import BuildSettings
from maskgen.containers.items import file_item
from maskgen.errors import MaskgenError, NoFaceError, UnreadableError
from maskgen.faces import Face, centre_face, face_from_five, find_face, fit_given
from maskgen.faces.align import align
from maskgen.files import path_cell, table_lines
from maskgen.images import Image, Photo, Points, decode, encode
from maskgen.jobs.folder import RunFolder, check_apart
from maskgen.jobs.job import Job, Task, summarise
from maskgen.jobs.manifest import Row
from maskgen.jobs.parts import Output, Part
from maskgen.jobs.progress import Progress, silent
from maskgen.jobs.runner import SHARD_RESULTS, run_job
from maskgen.jobs.settings import Execution
from maskgen.masking.choice import Draw
from maskgen.masking.masker import Masker, paint_in_steps
from maskgen.seeds import rng_for
from maskgen.settings import FindSettings
from maskgen.steps import Steps, run_in_lockstep

_DEFAULTS = BuildSettings()
_FOUND_BY = "found by "


@dataclass(frozen=True)
class Built:
    """A finished benchmark.

    Attributes:
        folder: where it lies.
        pairs: in fold order, with their new names and their scenarios.
        masked: how many of the images, two for each pair, wear a mask.
        found_by: the source photos, counted by how their face was found.
    """

    folder: Path
    pairs: Sequence[Pair]
    masked: int
    found_by: Counter[str]


def build_mlfw(
    images: str | Path,
    out: str | Path,
    pairs: locate.PairLists = None,
    settings: BuildSettings = _DEFAULTS,
    *,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Built:
    """Build a benchmark in `out`, as `maskgen build-mlfw` does. Calling it again resumes.

    No pair is ever left out: a missing or unreadable photo is an error.

    Args:
        images: a flat folder, one folder per person, or an unpacked CALFW download.
        out: a new or empty folder, or one from the same call.
        pairs: a pair list, or several to read as one. The default is the one in `images`.
        settings: the protocol, the masks and the seed.
        overwrite: replace files in `out` that were edited, or that maskgen did not write.
        jobs: worker processes. None uses every core.
        progress: called with a stage's name, the photos done, their total and a note.

    Returns:
        The folder, its pairs, and how the faces were found.

    >>> build_mlfw("lfw", "lfw-masked", "pairs.txt").masked  # doctest: +SKIP
    9000
    """
    images = Path(images)
    check_apart(Path(out), [images])
    listed = read_lists(locate.require_pair_lists(images, pairs), wide=False).pairs
    files = locate.find_images(images, listed.names, aligned=False)
    masker = Masker(settings.mask)
    masker.check()
    plan = Plan(listed, masker.names, settings.protocol, rng_for(settings.seed, "protocol"))
    checksum = 0
    for line in pair_lines(listed, ("fold",)):
        checksum = zlib.crc32(line, checksum)
    recorded = {
        "protocol": settings.protocol,
        "detector": settings.detector,
        "mask": masker.record(),
        "pairs_crc32": checksum,
    }
    folder = RunFolder(out, "build-mlfw", recorded, settings.seed, overwrite=overwrite)

    points = calfw_points(images, files)
    sources: dict[Path, int] = {}  # two names of the list may mean one file
    numbers = [sources.setdefault(files[name], len(sources)) for name in listed.names]
    source_of = np.array(numbers, np.int32)[listed.sides].ravel()
    made_from = np.split(source_of.argsort(kind="stable"), np.bincount(source_of).cumsum()[:-1])

    def tasks() -> Iterator[_Task]:
        for file, own in zip(sources, made_from, strict=True):
            item = file_item(str(file.absolute()), file.relative_to(images).as_posix())
            five = points.get(plan.image(own[0]).photo)
            for start in range(0, len(own), SHARD_RESULTS):  # so that memory stays level
                some = list(map(plan.image, own[start : start + SHARD_RESULTS].tolist()))
                yield _Task(item, some[0].name, len(some), five, some, not start)

    job = _Job(masker, settings, plan)
    summary = run_job(folder, job, tasks, Execution(jobs), progress or silent)
    if problems := "; ".join(dict.fromkeys(summary.problems)):
        raise MaskgenError(
            f"some photos are unreadable, and no pair may be left out ({problems}): mend them, "
            "and run the same command again"
        )
    ways = ((key.partition(_FOUND_BY), count) for key, count in summary.counts.items())
    found_by = Counter({way: count for (_, _, way), count in ways if way})
    return Built(folder.path, plan, summary.counts["masked"], found_by)


@dataclass(slots=True)
class _Task(Task):
    """One photo, and images that are made from it. It has the name of the first."""

    five: Points | None = None
    """The data set's own points for it."""
    appearances: list[Appearance] = field(default_factory=list)
    first: bool = True
    """It is the first of its photo's tasks."""

    def details(self) -> object:
        return None if self.five is None else self.five.tolist(), self.appearances


@dataclass
class _Job(Job[_Task]):
    masker: Masker
    settings: BuildSettings
    pairs: Sequence[Pair]

    stage, seal = "masking", PAIRS  # without its list, an unfinished folder cannot be scored

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"pairs": []}  # only `join` needs them

    def targets(self, task: _Task) -> list[str]:
        names = [f"{size}/{each.name}" for each in task.appearances for size in (ORIGIN, ALIGNED)]
        return [*names, LANDMARKS, PROTOCOL, PAIRS]

    def work(self, tasks: list[tuple[_Task, Output]]) -> None:
        run_in_lockstep(self._steps(task, out) for task, out in tasks)

    def _steps(self, task: _Task, out: Output) -> Steps[None]:
        try:
            out.rows = yield from self._rows(task, out)
        except (UnreadableError, NoFaceError) as error:
            row = {"source": task.item.name, "output": None, "status": "unreadable"}
            out.rows = [row | {"reason": str(error), "faces": []}] * task.results

    def join(self, parts: list[Part], out: Output) -> Iterator[bytes]:
        counts = summarise(parts).counts
        if counts["unreadable"] == counts["outputs_kept"]:  # every image is there
            with out.open(LANDMARKS) as file:
                file.writelines(table_lines(row for part in parts for row in _points(part)))
            for name, columns in (PROTOCOL, ("fold", "scenario")), (PAIRS, ()):
                with out.open(name) as file:
                    file.writelines(pair_lines(self.pairs, columns))
        return super().join(parts, out)

    def _rows(self, task: _Task, out: Output) -> Steps[list[Row]]:
        data = task.item.read()
        photo = decode(data)
        yield photo.pixels.nbytes
        face, five = self._face(photo.pixels, task.five)
        yield
        common: Row = {"five_points": five.round(2).tolist(), "crc32": zlib.crc32(data)}
        out.counts[_FOUND_BY + face.found_by] += task.first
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
                draw = self._choose(appearance.name, appearance.template)
                if appearance.same_mask_as and draw.color:
                    partner = self._choose(appearance.same_mask_as, appearance.template)
                    draw = replace(draw, color=partner.color)
                masked = photo.pixels.copy()
                yield from paint_in_steps(self.masker, masked, face, draw)
                yield
                made, entry = files(masked), entry | vars(draw)
            names = [f"{size}/{appearance.name}" for size in (ORIGIN, ALIGNED)]
            for name, content in zip(names, made, strict=True):
                out.write(name, content)
            status = "unmasked" if appearance.template is None else "masked"
            row = {"source": task.item.name, "output": names[0], "status": status}
            rows.append(row | common | {"faces": [entry]})
        return rows

    def _choose(self, name: str, template: str) -> Draw:
        return self.masker.choose(rng_for(self.settings.seed, name), template)

    def _face(self, pixels: Image, given: Points | None) -> tuple[Face, Points]:
        """Return the face to mask and the points to align by. There is always one."""
        face = find_face(pixels, FindSettings(detector=self.settings.detector))
        if given is not None:
            reach = np.linalg.norm(given[:2].mean(axis=0) - given[3:].mean(axis=0))
            # A face far from the data set's own points is a bystander's.
            if face is None or np.linalg.norm((face.five_points - given).mean(axis=0)) > reach:
                return fit_given(pixels, {"landmarks": given}) or face_from_five(given), given
        face = face or centre_face(pixels.shape)
        return face, face.five_points.round(2)


def _points(part: Part) -> Iterator[list[str]]:
    """Yield the name and the five points of each image in a shard."""
    for row in map(json.loads, part.section("rows").splitlines()):
        numbers = (f"{value:.2f}" for point in row["five_points"] for value in point)
        yield [path_cell(row["output"].removeprefix(f"{ORIGIN}/")), *numbers]
