"""Aligned crops, packed on disk. Memory stays flat however many there are."""

import json
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from maskgen.containers.items import Span, read_span
from maskgen.errors import MaskgenError
from maskgen.faces import Face
from maskgen.files import read_text
from maskgen.images import Image, decode

INDEX = "index.json"
RECORD = np.dtype([
    ("offset", "<u8"), ("size", "<u4"), ("person", "<i4"), ("photo", "<u8"),
    ("box", "<f2", 4), ("landmarks", "<f2", (68, 2)),
])  # fmt: skip
"""Where a crop lies in the `.crops` file; its person, or -1; a hash of its photo; and its face."""


class Crops:
    """The aligned faces in a finished cache, `folder`. It pickles without its contents."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        index = json.loads(read_text(folder / INDEX))
        self.digest: str = index["digest"]
        """A digest of the crops, their faces and their people."""
        self.people: list[str] = index["people"]
        self.counts: Counter[str] = Counter(index["counts"])
        self.problems: list[str] = index["problems"]
        self.has_landmarks: bool = index["has_landmarks"]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "records"}

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def records(self) -> NDArray[np.void]:
        """One `RECORD` for each crop."""
        return np.memmap(self.folder / f"{self.digest}.records", RECORD, "r")

    def pixels(self, index: int) -> Image:
        """Return the 112×112 crop at `index`."""
        record = self.records[index]
        try:
            span = Span(
                f"{self.folder}/{self.digest}.crops", int(record["offset"]), int(record["size"])
            )
            return decode(read_span(span)).pixels
        except MaskgenError as error:
            raise MaskgenError(
                f"the cache {self.folder} is damaged ({error}): delete it"
            ) from error

    def face(self, index: int) -> Face:
        """Return the face in the crop at `index`."""
        record = self.records[index]
        return Face(record["box"].tolist(), record["landmarks"])
