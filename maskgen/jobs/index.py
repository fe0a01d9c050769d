"""Look-up by name among millions, at a few bytes each."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np


class Index:
    """Maps names to rows of `width` integers. It keeps only the names' 64-bit hashes."""

    def __init__(self, pairs: Iterable[tuple[object, Sequence[int]]], width: int = 1) -> None:
        hashes, values = array("q"), array("q")
        for name, numbers in pairs:
            hashes.append(hash(name))
            values.extend(numbers)
        order = np.argsort(hashes, kind="stable")
        self._hashes = np.asarray(hashes)[order]
        self._values = np.asarray(values).reshape(len(order), width)[order]
        self.asked = np.zeros(len(order), bool)

    def get(self, name: object) -> list[list[int]]:
        """Return the rows of a name, in the order given."""
        if not len(self._hashes):
            return []
        wanted = hash(name)
        rows = slice(self._hashes.searchsorted(wanted), self._hashes.searchsorted(wanted, "right"))
        self.asked[rows] = True
        return self._values[rows].tolist()

    def unasked(self) -> Iterator[list[int]]:
        """Yield the rows that `get` has never returned."""
        return (row.tolist() for row in self._values[~self.asked])
