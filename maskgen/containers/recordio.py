"""MXNet's RecordIO files, read and written without MXNet."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from maskgen.containers.items import Item, Span, file_item
from maskgen.errors import MaskgenError, UnreadableError
from maskgen.files import reading

MAX_RECORD_BYTES = 2**28

_MAGIC = struct.pack("<I", 0xCED7230A)
_FRAME = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


class Record(NamedTuple):
    header: bytes
    """Flag, label, ids and any further labels, as stored."""
    image: bytes

    @property
    def labels(self) -> tuple[float, ...]:
        flag, label, _, _ = _HEADER.unpack_from(self.header)
        return struct.unpack_from(f"<{flag}f", self.header, _HEADER.size) if flag else (label,)


def make_header(labels: float | Sequence[float], key: int = 0) -> bytes:
    if isinstance(labels, Sequence):
        return _HEADER.pack(len(labels), 0, key, 0) + struct.pack(f"<{len(labels)}f", *labels)
    return _HEADER.pack(0, labels, key, 0)


def frame(payload: bytes) -> bytes:
    """Wrap a payload as one record, split wherever it holds the magic number on a word boundary."""
    pieces, start = [], 0
    found = payload.find(_MAGIC)
    while found >= 0:
        if found % 4 == 0:
            pieces.append(payload[start:found])
            start = found + 4
        found = payload.find(_MAGIC, found + 1)
    kinds = [_FIRST, *[_MIDDLE] * (len(pieces) - 1), _LAST] if pieces else [_WHOLE]
    pieces.append(payload[start:])
    return b"".join(
        _FRAME.pack(_MAGIC, kind << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for kind, piece in zip(kinds, pieces, strict=True)
    )


def read_record(file: BinaryIO, offset: int) -> Record:
    """Read the record at an offset, and leave the file at its end."""
    file.seek(offset)
    payload = bytearray()
    expected = (_WHOLE, _FIRST)
    while True:
        start = file.read(_FRAME.size)
        if len(start) < _FRAME.size:
            raise UnreadableError("the record file ends early")
        magic, word = _FRAME.unpack(start)
        kind, length = divmod(word, 2**29)
        if magic != _MAGIC or kind not in expected or len(payload) + length > MAX_RECORD_BYTES:
            raise UnreadableError(f"the record at byte {offset} is corrupt")
        piece = file.read(length + -length % 4)
        if len(piece) < length:
            raise UnreadableError("the record file ends early")
        payload += piece[:length]
        if kind in (_WHOLE, _LAST):
            break
        payload += _MAGIC
        expected = (_MIDDLE, _LAST)
    header_size = _HEADER.size + 4 * int.from_bytes(payload[:4], "little")
    if len(payload) < header_size:
        raise UnreadableError(f"the record at byte {offset} has a corrupt header")
    return Record(bytes(payload[:header_size]), bytes(payload[header_size:]))


@dataclass(slots=True)
class RecordItem(Item):
    """A record, named by its key. It is read on first use, by whichever process needs it."""

    _record: Record | None = None

    def record(self) -> Record:
        if self._record is None:
            assert isinstance(self.data, Span)
            try:
                with Path(self.data.path).open("rb") as file:
                    self._record = read_record(file, self.data.offset)
            except OSError as error:
                raise UnreadableError(str(error.strerror)) from error
        return self._record

    @property
    def label(self) -> str | None:
        try:
            return repr(self.record().labels[0]).removesuffix(".0")
        except UnreadableError:
            return None

    def read(self) -> bytes:
        return self.record().image


def read_index(path: Path) -> np.ndarray:
    """Return (N, 2): each record's key and offset."""
    try:
        with path.open(encoding="utf-8-sig") as lines:  # one more, as NumPy warns of an empty file
            index = np.loadtxt(itertools.chain(["0 0"], lines), np.int64, ndmin=2)[1:]
    except OSError as error:
        raise MaskgenError(f"cannot read {path}: a .rec file needs its .idx beside it") from error
    except (ValueError, OverflowError) as error:
        raise MaskgenError(f"{path} is not UTF-8 lines of a key and an offset: {error}") from error
    if index.shape[1] != 2 or not index.size or index.min() < 0 or index.max() >= 2**53:
        raise MaskgenError(f"{path} is not lines of a key and an offset")
    keys = np.sort(index[:, 0])
    if (twice := keys[1:][keys[1:] == keys[:-1]]).size:
        raise MaskgenError(f"{path} lists key {twice[0]} twice")
    return index


def record_items(path: Path) -> Iterator[Item]:
    """List a record file in the order of its index, then its side files."""
    index = read_index(path.with_suffix(".idx"))
    name = str(path)
    with reading(path):
        status, file = path.stat(), path.open("rb")

    def try_record(offset: int) -> Record | None:
        try:
            return read_record(file, offset)
        except UnreadableError:
            return None

    with file:
        # In the classic sets, record 0 holds no image, and tells where the people's ranges start.
        first = try_record(index[index[:, 0].argmin(), 1])
        ranges_start = first.labels[0] if first and not first.image else np.inf
        usual_size = min(status.st_size // len(index), MAX_RECORD_BYTES)
        for start in range(0, len(index), 4096):
            for key, offset in index[start : start + 4096].tolist():
                item = RecordItem(str(key), Span(name, offset, usual_size), status.st_mtime_ns)
                if (key == 0 or key >= ranges_start) and (record := try_record(offset)):
                    item.is_image = bool(record.image) or len(record.labels) < 2
                yield item
        if try_record(index[:, 1].max()) and file.read(4) == _MAGIC:
            yield Item(path.name, b"", fault="it holds more records than its .idx lists")
    for side in (path.with_name("property"), path.with_suffix(".lst")):
        if side.is_file():
            yield file_item(str(side), side.name, is_image=False)
