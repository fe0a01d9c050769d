"""One input, wherever it is stored."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from maskgen.errors import UnreadableError

MAX_FILE_BYTES = 2**30


class Span(NamedTuple):
    """A run of bytes in a file."""

    path: str
    offset: int
    size: int


def split_key(name: str) -> tuple[str, str]:
    """Split a member's name as WebDataset does: at the first dot of the file name."""
    folder, slash, file = name.rpartition("/")
    stem, _, extension = file.partition(".")
    return folder + slash + stem, extension


def read_span(span: Span | bytes) -> bytes:
    """Return bytes that are at hand, or that lie in a file."""
    if isinstance(span, bytes):
        return span
    if span.size > MAX_FILE_BYTES:
        raise UnreadableError("the file is larger than 1 GiB")
    try:
        with open(span.path, "rb", buffering=0) as file:  # noqa: PTH123
            file.seek(span.offset)
            data = file.read(span.size)
    except OSError as error:
        raise UnreadableError(str(error.strerror)) from error
    if len(data) < span.size:
        raise UnreadableError("the file ends early")
    return data


@dataclass(slots=True)
class Item:
    """A photo, or a file that travels with the photos. It is small, and pickles."""

    name: str
    """The path within its folder or container, with forward slashes."""
    data: Span | bytes
    stamp: int = 0
    """Changes when the content may have."""
    is_image: bool = True
    fault: str | None = None
    """Why it cannot be read, where the listing already shows that."""
    shard: str | None = None
    """The WebDataset shard that it came from."""
    sides: tuple[tuple[str, Span | bytes], ...] = ()
    """The other files of its WebDataset sample, by extension."""
    sample: "Item | None" = None
    """For a sample's further photos: the first, which holds the side files."""
    home: str = ""
    """The name of its input folder, where there are several. Each may be one person's."""

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0] or self.home

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else self.data.size

    @property
    def label(self) -> str | None:
        """The class that the container stores, if any. It is text, and need not be a number."""
        with suppress(UnreadableError):
            side = read_span(dict((self.sample or self).sides).get("cls", b""))
            return side.decode("utf-8-sig", "backslashreplace").strip() or None
        return None

    @property
    def identity(self) -> str | None:
        """The stored label, or else the path of the folder that holds the photo."""
        return self.label or self.folder or None

    def read(self) -> bytes:
        """Return the encoded image, or raise `UnreadableError`."""
        if self.fault:
            raise UnreadableError(self.fault)
        return read_span(self.data)


def file_item(path: str, name: str, is_image: bool = True, home: str = "") -> Item:
    """Describe a file on disk without reading it."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        return Item(name, b"", is_image=is_image, fault=error.strerror)
    # A pipe or a device has no size, so it is never opened.
    data = Span(path, 0, status.st_size) if status.st_size else b""
    return Item(name, data, status.st_mtime_ns, is_image, home=home)
