"""Decode JPEG files, and tell lost pixels from harmless flaws.

OpenCV and Pillow paint lost pixels grey and report success. simplejpeg, with the same decoder and
the same pixels, passes the decoder's warnings on.
"""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

START, END = b"\xff\xd8", b"\xff\xd9"

# The header of most data sets' files: colour, under 8,192 pixels a side, and with no metadata.
_BARE = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF.{10}(\xff\xdb\0C.{65}){1,4}"
    rb"\xff\xc0\0\x11\x08([\0-\x1f].){2}\x03.{9}(\xff\xc4[^\xff]+){1,4}\xff\xda",
    re.DOTALL,
)
_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd8\xff]")  # restart markers belong to their scan
_SCAN, _MOST_SCANS = 0xDA, 20
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TAGS = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_STRAY = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_LOST = re.compile("Corrupt JPEG|Premature end|Inconsistent progression")
_PADDING = 40  # padding takes fewer different values than this; compressed pixels take more


class Jpeg(NamedTuple):
    """A file, taken apart."""

    stream: bytes
    """The picture alone, without tags or stray bytes."""
    size: tuple[int, int]
    channels: int
    exif: bytes
    profile: bytes
    tagged: bool
    """The file holds more than the picture."""


def decode_bare(data: bytes) -> NDArray[np.uint8] | None:
    """Return the RGB pixels of a flawless file of the commonest kind, or else None."""
    if _BARE.match(data) and data.endswith(END):
        with suppress(ValueError):
            return simplejpeg.decode_jpeg(data)
    return None


def parse(data: bytes) -> Jpeg:
    """Walk the segments, or raise `ValueError`."""
    kept, tags, frame, end = [START], [], b"", 2
    while (marker := _MARKER.search(data, end)) and marker[0] != END:
        start, kind = marker.start(), marker[0][1]
        end = marker.end() + int.from_bytes(data[start + 2 : start + 4])
        if kind == _SCAN:  # a scan runs on to the next marker
            end = after.start() if (after := _MARKER.search(data, end)) else len(data)
        if kind in _TAGS:
            tags.append(data[start + 4 : end])
        else:
            kept.append(data[start:end])
        if kind in _FRAMES:
            frame = frame or data[start + 5 : end]
    if marker is None or len(frame) < 5:
        raise ValueError("the JPEG data ends early")
    return Jpeg(
        b"".join([*kept, END]),
        (int.from_bytes(frame[2:4]), int.from_bytes(frame[:2])),
        frame[4],
        next((tag for tag in tags if tag.startswith(b"Exif\0")), b""),
        b"".join(tag[14:] for tag in sorted(tags) if tag.startswith(b"ICC_PROFILE\0")),
        tagged=bool(tags) or marker.end() < len(data),
    )


def decode(file: Jpeg) -> NDArray[np.uint8]:
    """Return RGB, or inverted CMYK for four channels. Raise `ValueError` if pixels are lost."""
    colors, stream = "CMYK" if file.channels == 4 else "RGB", file.stream
    for _ in range(_MOST_SCANS):  # only the first flaw is reported, and it may hide a worse one
        try:
            return simplejpeg.decode_jpeg(stream, colors)
        except ValueError as error:
            stray = _STRAY.search(warning := str(error))
        if not stray or not (shorter := _without_padding(stream, int(stray[1]), stray[2])):
            break
        stream = shorter
    if _LOST.search(warning) and not (stray and int(stray[1]) < 8 and _restarts_are_whole(stream)):
        raise ValueError(warning)
    with suppress(ValueError):  # it knows only the usual kinds of chroma subsampling
        return simplejpeg.decode_jpeg(stream, colors, strict=False)
    if (pixels := cv2.imdecode(np.frombuffer(stream, np.uint8), cv2.IMREAD_COLOR)) is None:
        raise ValueError(warning)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _without_padding(stream: bytes, count: int, marker: str) -> bytes | None:
    """Cut the bytes left after a scan, unless they are pixels that a derailed decoder missed."""
    for before, after in pairwise(_MARKER.finditer(stream)):
        start, end = after.start() - count, after.start()
        is_there = (before[0][1], after[0][1]) == (_SCAN, int(marker, 16)) and start > before.end()
        if is_there and len(set(stream[start:end])) <= _PADDING:
            return stream[:start] + stream[end:]
    return None


def _restarts_are_whole(stream: bytes) -> bool:
    """Restart markers count from 0 to 7, over and over, in each scan."""
    scans = b"".join(re.findall(rb"\xff([\xd0-\xd7\xda])", stream)).split(bytes([_SCAN]))
    return all(marker % 8 == place % 8 for scan in scans for place, marker in enumerate(scan))
