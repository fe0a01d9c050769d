"""Turn the paths that a user gives into one stream of items, in a fixed order."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from maskgen.containers import archives, recordio
from maskgen.containers.folders import CONTAINERS, walk
from maskgen.containers.items import Item, file_item
from maskgen.errors import SettingsError


@dataclass(frozen=True)
class Source:
    """One input: a "file", "folder", "zip", "tar", "webdataset" shard or "recordio" file."""

    path: Path
    kind: str
    home: str = ""
    zip_encoding: str = "utf-8"

    def items(self, skipped: Counter[str] | None = None) -> Iterator[Item]:
        """List the photos, and a container's other contents. `skipped` counts the rest."""
        skipped = Counter() if skipped is None else skipped
        match self.kind:
            case "file":
                yield file_item(str(self.path), self.path.name, home=self.home)
            case "folder":
                for path, name in walk(self.path, skipped):
                    yield file_item(path, name, home=self.home)
            case "zip":
                members = archives.zip_items(self.path, self.zip_encoding)
                yield from archives.without_private(members, skipped)
            case "tar":
                yield from archives.without_private(archives.tar_items(self.path), skipped)
            case "webdataset":
                yield from archives.shard_items(self.path, skipped)
            case "recordio":
                yield from recordio.record_items(self.path)


def find_sources(paths: Iterable[str | Path], zip_encoding: str = "utf-8") -> list[Source]:
    """Tell what each path is. A folder with containers and no photos stands for its containers."""
    sources: dict[Path, Source] = {}
    paths = list(paths)
    for given in paths:
        path = Path(os.path.abspath(given))  # noqa: PTH100 - a link keeps its own name
        if path.is_dir():
            inside = sorted(p for p in path.glob("[!.]*") if p.name.lower().endswith(CONTAINERS))
            if inside and next(walk(path, Counter()), None) is None:
                sources |= {p: _container(p) for p in inside}
            elif data_set := next((p for p in inside if _is_data_set(p)), None):
                raise SettingsError(
                    f"{given} holds both photos and {data_set.name}: give the container files as "
                    "the input, or else the photos"
                )
            else:
                sources[path] = Source(path, "folder", path.name if len(paths) > 1 else "")
        elif not path.exists():
            raise SettingsError(f"{given} does not exist")
        elif path.suffix == ".idx":
            sources[path.with_suffix(".rec")] = _container(path.with_suffix(".rec"))
        elif path.name.lower().endswith(CONTAINERS):
            sources[path] = _container(path)
        else:
            sources[path] = Source(path, "file", path.parent.name if len(paths) > 1 else "")
    if len(sources) > 1 and any(source.kind == "recordio" for source in sources.values()):
        raise SettingsError("a .rec file has its own keys and labels: give it as the only input")
    return [replace(source, zip_encoding=zip_encoding) for source in sources.values()]


def open_inputs(paths: Iterable[str | Path], zip_encoding: str = "utf-8") -> Iterator[Item]:
    """List the photos of files, folders, archives, WebDataset shards or a record file."""
    for source in find_sources(paths, zip_encoding):
        yield from (item for item in source.items() if item.is_image)


def _is_data_set(path: Path) -> bool:
    return path.suffix == ".rec" or archives.is_named_like_a_shard(path)


def _container(path: Path) -> Source:
    if path.suffix.lower() == ".rec":
        return Source(path, "recordio")
    if path.suffix.lower() == ".zip":
        return Source(path, "zip")
    return Source(path, "webdataset" if archives.is_webdataset(path) else "tar")
