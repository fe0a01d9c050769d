"""Zip files, tar files and WebDataset shards, read as streams. Nothing is unpacked by name."""

import itertools
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from maskgen.containers.folders import is_litter_folder
from maskgen.containers.items import Item, Span, split_key
from maskgen.containers.side_files import is_harmless, mark_side_pictures
from maskgen.errors import MaskgenError, SettingsError
from maskgen.files import is_image_name

MAX_MEMBER_BYTES = 2**28
MAX_EXPANSION = 200
"""All members together may unpack to this many times the archive, or to one member's limit."""

_MAX_SAMPLE_FILES = 64
_DAMAGE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zlib.error, lzma.LZMAError)
# A root, a drive, a control character, or `..`, which Windows also reads in `.. ` and `...`.
_UNSAFE = re.compile(r"^/|(^|/)[A-Za-z]:|(^|/)(?!\./)[. ]+(/|$)|[\x00-\x1f]")
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|(^|/)(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[0-9¹²³]) *([./]|$)', re.IGNORECASE
)


class _Members:
    """Turns an archive's entries into items, and holds them to the limits."""

    def __init__(self, archive: Path) -> None:
        self.archive = archive
        status = archive.stat()
        self.stamp = status.st_mtime_ns
        self.allowance = max(MAX_EXPANSION * status.st_size, MAX_MEMBER_BYTES)

    def item(self, stored_name: str, size: int, plain: bool) -> Item | None:
        """Return an item without content, or None for the litter of file managers."""
        path = stored_name.replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".")]
        item = Item("/".join(parts), Span("", 0, size), self.stamp)
        if _UNSAFE.search(path) or not parts:
            item.name, item.fault = stored_name, "its name points outside the archive"
        elif any(map(is_litter_folder, parts[:-1])) or parts[-1].startswith(("._", ".DS_Store")):
            return None
        elif sys.platform == "win32" and _NOT_ON_WINDOWS.search(path):
            item.fault = "its name means a device or a stream on Windows, or is not allowed there"
        elif len(path) > 1000 or max(len(part.encode(errors="replace")) for part in parts) > 240:
            item.fault = "its name is too long"
        elif not plain:
            item.fault = "it is a link or a special file"
        elif size > min(MAX_MEMBER_BYTES, self.allowance):
            item.fault = f"it would unpack to an absurd size ({size:,} bytes)"
        else:
            self.allowance -= size
            item.is_image = is_image_name(parts[-1])
        if item.fault:
            item.data = b""
        return item

    def damage(self, cause: object) -> Item:
        fault = f"the archive is truncated or damaged, so members may be missing ({cause})"
        return Item(self.archive.name, b"", self.stamp, fault=fault)


def without_private(items: Iterable[Item], skipped: Counter[str]) -> Iterator[Item]:
    """Pass over, and count, the members that must not be copied beside masked photos."""
    for item in items:
        if item.is_image or is_harmless(item):
            yield item
        else:
            skipped["other_files"] += 1


def zip_items(path: Path, encoding: str = "utf-8") -> Iterator[Item]:
    """List a zip file in its stored order. `encoding` is for names that do not state theirs."""
    try:
        archive = zipfile.ZipFile(path, metadata_encoding=encoding)
    except (UnicodeDecodeError, LookupError) as error:
        raise SettingsError(
            f"the names in {path} are not {encoding}: give their encoding with --zip-encoding, "
            "such as gbk (Chinese), cp932 (Japanese), cp866 (Russian) or cp850 (Western European)"
        ) from error
    except (zipfile.BadZipFile, *_DAMAGE) as error:
        raise MaskgenError(f"cannot read {path}: not a whole zip file ({error})") from error
    members = _Members(path)
    with archive:
        for entry in archive.infolist():
            is_link = entry.external_attr >> 28 == 0o12
            if entry.filename.endswith(("/", "\\")):
                continue
            if not (item := members.item(entry.filename, entry.file_size, not is_link)):
                continue
            if not item.fault:
                try:
                    # zipfile bounds its memory for these two methods alone.
                    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        raise ValueError("only stored and deflated members are read")
                    with archive.open(entry) as member:
                        item.data = member.read(entry.file_size)
                except (zipfile.BadZipFile, *_DAMAGE) as error:
                    item.data, item.is_image = b"", True
                    item.fault = f"cannot unpack it: {error}"
            yield item


class _Entry(tarfile.TarInfo):
    """Notes the damage that tarfile passes over in silence."""

    @classmethod
    def fromtarfile(cls, tar: Any) -> Self:
        try:
            entry = super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                tar.has_end = True
            elif not isinstance(error, tarfile.EmptyHeaderError):  # type: ignore[attr-defined]
                tar.is_damaged = True
            raise
        tar.has_end = False
        return entry

    def _proc_member(self, tar: Any) -> Self:
        # tarfile reads a long name or a pax header into memory, whatever size it claims.
        if self.size < 0 or (self.type in b"xXgLK" and self.size > 2**20):
            raise tarfile.ReadError("a header claims an absurd size")
        return super()._proc_member(tar)  # type: ignore[misc]


def tar_items(path: Path) -> Iterator[Item]:
    """List a tar file, compressed or not, in its stored order."""
    try:
        tar: Any = tarfile.open(path, tarinfo=_Entry)  # noqa: SIM115
    except (tarfile.TarError, *_DAMAGE) as error:
        raise MaskgenError(
            f"cannot read {path}: not a tar file, or damaged at its start"
        ) from error
    tar.ignore_zeros = True  # go on after a damaged header
    members = _Members(path)
    can_seek = type(tar.fileobj).__name__ == "BufferedReader"
    with tar:
        try:
            while entry := tar.next():
                tar.members.clear()  # tarfile would keep every header
                if entry.isdir():
                    continue
                plain = entry.isfile() and not entry.issparse()
                if not (item := members.item(entry.name, entry.size, plain)):
                    continue
                if not item.fault and can_seek:
                    item.data = Span(str(path), entry.offset_data, entry.size)
                elif not item.fault:
                    item.data = tar.extractfile(entry).read()
                yield item
                if entry.size > members.allowance + MAX_MEMBER_BYTES and not can_seek:
                    raise tarfile.ReadError("a member is too large to pass")
            if getattr(tar, "is_damaged", False) or not getattr(tar, "has_end", False):
                raise tarfile.ReadError("a header is corrupt, or the end is missing")
        except (tarfile.TarError, *_DAMAGE) as error:
            yield members.damage(error)


def is_named_like_a_shard(path: Path) -> bool:
    return bool(re.search(r"(^\d{5,6}|(^|[-_.])00\d+)\.t[a-z.2]+$", path.name))


def is_webdataset(path: Path) -> bool:
    """Tell a shard from an archive: it is numbered like one, or its photos have side files."""
    if is_named_like_a_shard(path):
        return True
    first = [item for item in itertools.islice(shard_items(path, Counter()), 8) if not item.fault]
    with_sides = {split_key(item.name)[0] for item in first if item.sides}
    return bool(first) and all(split_key(item.name)[0] in with_sides for item in first)


def shard_items(path: Path, skipped: Counter[str]) -> Iterator[Item]:
    """List a WebDataset shard. A sample's side files travel with its first photo."""
    shard = re.sub(r"\.(tgz|tar\.\w+)$", ".tar", path.name)
    members = without_private(tar_items(path), skipped)
    for _, group in itertools.groupby(members, lambda item: split_key(item.name)[0]):
        while sample := _take_sample(group):
            mark_side_pictures(sample)
            photos = [item for item in sample if item.is_image]
            if owner := next((item for item in photos if not item.fault), None):
                sides = (item for item in sample if not item.is_image)
                owner.sides = tuple((split_key(item.name)[1], item.data) for item in sides)
            for item in photos if owner else sample:
                item.shard = shard
                item.sample = owner if item is not owner else None
                yield item


def _take_sample(group: Iterator[Item]) -> list[Item]:
    sample, size = [], 0
    for item in group:
        sample.append(item)
        size += item.size
        if len(sample) == _MAX_SAMPLE_FILES or size > MAX_MEMBER_BYTES:
            break
    return sample
