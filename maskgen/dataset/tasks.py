"""Give each input of a run its own name, number and label."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from maskgen.containers.archives import split_key
from maskgen.containers.items import Item
from maskgen.containers.sources import Source
from maskgen.dataset.labels import COCO
from maskgen.jobs.folder import RUN_FILE
from maskgen.jobs.manifest import MANIFEST


@dataclass(slots=True)
class Task:
    item: Item
    name: str
    """The item's name, with `~2` or the like where an earlier input has the same."""
    number: int
    """Its place in the run."""
    folder_label: int = 0
    """The number of its folder, for formats that need identities as numbers."""
    stored: list[int] | None = None
    """Where its rows start in the manifest that supplies the landmarks."""
    earlier: list[int] | None = None
    """The same in the output folder's own manifest."""

    def describe(self) -> tuple[str, int]:
        size = self.item.size
        return f"{self.name} {size} {self.item.stamp} {self.number} {self.folder_label}", size


def _key(name: str) -> int:
    """Return one number for all the names that this system's disks take for the same file."""
    if sys.platform in ("darwin", "win32"):
        name = unicodedata.normalize("NFC", name).casefold()
    return hash(name)


class Names:
    """Hands out relative paths that can all exist in one folder."""

    def __init__(self) -> None:
        self._files = set(map(_key, (RUN_FILE, MANIFEST, COCO)))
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


def make_tasks(sources: list[Source], format: str, skipped: Counter[str]) -> Iterator[Task]:
    """List a run's inputs in order. Names are remembered only where two can be the same."""
    kinds = {source.kind for source in sources}
    in_own_shards = kinds == {format} == {"webdataset"}
    may_clash = len(sources) > 1 or kinds & {"zip", "tar", "webdataset"}
    names = Names() if may_clash and not in_own_shards else None
    shard_names = Names()
    folders: dict[str, int] = {}
    number = 0
    for source in sources:
        shard, sample = None, ("", "")
        for item in source.items(skipped):
            name = item.name
            if names and item.shard and not item.fault:  # its side files go by its key
                key, extension = split_key(name)
                if key != sample[0]:
                    sample = key, names.take(key)
                name = f"{sample[1]}.{extension}".removesuffix(".")
            task = Task(item, names.take(name) if names else name, number)
            if in_own_shards:
                item.shard = shard = shard or shard_names.take(str(item.shard))
                task.name = f"{shard}/{item.name}"
            elif format != "folder" and item.is_image:
                task.folder_label = folders.setdefault(item.folder, len(folders))
            number += item.is_image
            yield task
