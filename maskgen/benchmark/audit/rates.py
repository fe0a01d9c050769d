"""False match and false non-match rates at thresholds that are fixed beforehand."""

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.audit.intervals import Figures, Trials

FEWEST_NEGATIVES = 100


def targets(negatives: int) -> dict[float, int]:
    """Return the rates, in percent, that so many negatives can measure, and the errors allowed.

    >>> targets(3000)
    {1.0: 30, 0.1: 3}
    """
    return {100 / 10**power: negatives // 10**power for power in range(2, len(str(negatives)))}


def thresholds(negatives: NDArray[np.floating]) -> dict[float, float]:
    """Return the lowest threshold that keeps to each target. A match reaches its threshold."""
    ranked = np.sort(negatives)[::-1]
    return {
        target: float(np.nextafter(ranked[allowed], ranked.dtype.type(np.inf)))
        for target, allowed in targets(len(ranked)).items()
    }


class Errors:
    """Some pairs, whose two kinds of error are counted apart."""

    def __init__(self, same: NDArray[np.bool_], people: NDArray[np.intp]) -> None:
        self._same = same
        self._genuine, self._impostor = Trials(people[same]), Trials(people[~same])

    def rates(self, matched: NDArray[np.bool_], prefix: str = "") -> Figures:
        """Return `fmr` and `fnmr`, with their intervals. One that has no pairs is None."""
        false = self._impostor.rate(f"{prefix}fmr", matched[~self._same])
        return false | self._genuine.rate(f"{prefix}fnmr", ~matched[self._same])
