"""Give each input of a run its own name, number and label."""

import math
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from maskgen.containers.items import Item, split_key
from maskgen.containers.run_file import RUN_FILE
from maskgen.containers.sources import Source
from maskgen.dataset.coco import COCO_FILES
from maskgen.dataset.settings import ApplySettings
from maskgen.jobs.job import Task
from maskgen.jobs.manifest import MANIFEST
from maskgen.jobs.parts import LEDGER
from maskgen.jobs.stored import Annotated, Stored
from maskgen.masking.masker import rng_for

IDENTITIES = "identities.json"


@dataclass(slots=True)
class ApplyTask(Task):
    """Its name is the item's, with `~2` or the like where an earlier input has the same."""

    number: int = 0
    """Its place in the run, in a format that numbers its samples."""
    folder_label: int = 0
    """The number of its folder, likewise."""
    split: str = ""
    """With labels: "train" or "val"."""
    stem: str = ""
    """Its name without folders or a suffix, in a format that has all files in one folder."""
    stored: Stored | Annotated | None = None

    def details(self) -> object:
        item = self.item
        return item.shard, item.home, self.number, self.folder_label, self.split, self.stem


def _key(name: str) -> int:
    """Return one number for all the names that this system's disks take for the same file."""
    if sys.platform in ("darwin", "win32"):
        name = unicodedata.normalize("NFC", name).casefold()
    return hash(name)


class Names:
    """Hands out relative paths that can all exist in one folder."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._files = set(map(_key, (RUN_FILE, MANIFEST, LEDGER, *COCO_FILES, *reserved)))
        self._folders: set[int] = set()
        self._repeats: Counter[str] = Counter()

    def take(self, wanted: str) -> str:
        *folders, file = wanted.split("/")
        prefix = ""
        for folder in folders:
            while _key(prefix + folder) in self._files:
                folder += "~"
            self._folders.add(_key(prefix + folder))
            prefix += folder + "/"
        name = prefix + file
        while _key(name) in self._files or _key(name) in self._folders:
            self._repeats[wanted] += 1
            parts = PurePosixPath(file)
            name = f"{prefix}{parts.stem}~{self._repeats[wanted] + 1}{parts.suffix}"
        self._files.add(_key(name))
        return name

    def take_sample(self, key: str, extensions: list[str]) -> str:
        """Return a key under which a sample's side files all have free names, and take those."""
        while True:
            free = self.take(key)
            sides = {_key(f"{free}.{extension}") for extension in extensions}
            if self._files.isdisjoint(sides) and self._folders.isdisjoint(sides):
                self._files |= sides
                return free


def group_of(item: Item, settings: ApplySettings) -> str:
    """Name the photos that share their random choices and their split."""
    return f"{item.identity or ''}/" if settings.same_mask == "folder" else item.name


def _lot(item: Item, settings: ApplySettings) -> float:
    return rng_for(settings.seed, group_of(item, settings), "split").random()


def validation_limit(sources: list[Source], settings: ApplySettings) -> float:
    """Return the lot below which a photo is held out. Two groups are enough to fill both splits."""
    lowest, highest = 1.0, 0.0
    for item in (item for source in sources for item in source.items() if item.is_image):
        lot = _lot(item, settings)
        lowest, highest = min(lowest, lot), max(highest, lot)
    return settings.holdout and min(max(settings.holdout, math.nextafter(lowest, 1)), highest)


def make_tasks(
    sources: list[Source], settings: ApplySettings, limit: float, skipped: Counter[str]
) -> Iterator[ApplyTask]:
    """List a run's inputs in order. Names are remembered only where two can be the same."""
    format, variants = settings.format, settings.variants
    kinds = {source.kind for source in sources}
    in_own_shards = kinds == {format} == {"webdataset"}
    may_clash = len(sources) > 1 or kinds & {"zip", "tar", "webdataset"}
    reserved = [IDENTITIES, "train.rec", "train.idx"] * (format == "recordio")
    names = Names(reserved) if may_clash and not in_own_shards else None
    shard_names, stems = Names(), Names()
    folders: dict[str, int] = {}
    number = 0
    for source in sources:
        shard, sample = None, ("", "")
        for item in source.items(skipped):
            name = item.name
            if names and item.shard and not item.fault:  # its side files go by its key
                key, extension = split_key(name)
                if key != sample[0]:
                    sample = key, names.take_sample(key, [side for side, _ in item.sides])
                name = f"{sample[1]}.{extension}".removesuffix(".")
            task = ApplyTask(item, names.take(name) if names else name)
            if in_own_shards:
                item.shard = shard = shard or shard_names.take(str(item.shard))
                task.name = f"{shard}/{item.name}"
            elif format == "webdataset" and item.is_image:
                task.number, number = number, number + 1
                task.folder_label = folders.setdefault(item.folder, len(folders))
            if settings.labels:
                task.split = "val" if _lot(item, settings) < limit else "train"
            if format == "yolo" and item.is_image:
                stem = PurePosixPath(task.name).with_suffix("").as_posix()
                task.stem = stems.take(stem.replace("/", "_").lstrip(".") or "_")
            task.results = variants if item.is_image else 1
            yield task
