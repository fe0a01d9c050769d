"""95% intervals and paired tests in which the person, not the pair, is the unit.

The variance is the jackknife's, which leaves out one person at a time, in its linear form. That
counts a pair of two people once for each of them, so the second count is taken off (the
dyadic-robust variance). It is never taken to be below that of independent pairs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Figures = dict[str, Any]
"""Part of a result, as it stands in the JSON."""


class Trials:
    """Pairs or searches, each with its two people, (N, 2), who may be one.

    With `folds`, a mean is the mean of the folds' means.
    """

    def __init__(self, people: NDArray[np.intp], folds: NDArray[np.intp] | None = None) -> None:
        everyone, numbers = np.unique(people, return_inverse=True)
        self.people = len(everyone)
        low, high = np.sort(numbers.reshape(-1, 2)).T
        couples, self._couple = np.unique(low * self.people + high, return_inverse=True)
        self._low, self._high = np.divmod(couples, max(self.people, 1))
        folds = np.zeros(len(people), np.intp) if folds is None else folds
        sizes = np.bincount(folds)
        self._weights = 1 / (np.count_nonzero(sizes) * sizes[folds])

    def rate(self, name: str, events: NDArray[np.bool_]) -> Figures:
        """Return `name`, a percentage, and `name_interval`. With no trials, both are None."""
        if not len(events):
            return {name: None, f"{name}_interval": None}
        share, variance = self._moments(events)
        share = float(events[0]) if (events == events[0]).all() else share
        return rate(name, share, variance, len(events), self.people, len(self._low))

    def difference(self, name: str, first: NDArray[np.bool_], second: NDArray[np.bool_]) -> Figures:
        """Return `name`, the first rate less the second in points, its interval and its p-value."""
        change = 100.0 * (first.astype(int) - second)
        mean, variance = self._moments(change)
        independent = np.sum((self._weights * (change - mean)) ** 2)
        freedom = max(self.people - 1, 1)
        error = float(np.sqrt(max(variance, independent) * self.people / freedom))
        margin = float(stdtrit(freedom, 0.975)) * error
        p = 2 * float(stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
        return {name: mean, f"{name}_interval": [mean - margin, mean + margin], f"{name}_p": p}

    def _moments(self, values: NDArray[Any]) -> tuple[float, float]:
        mean = float(self._weights @ values)
        couples = np.bincount(self._couple, self._weights * (values - mean))
        strangers = couples * (self._low != self._high)
        each = np.bincount(self._low, couples, self.people)
        each += np.bincount(self._high, strangers, self.people)
        return mean, float(each @ each - strangers @ strangers)


def rate(
    name: str, share: float, variance: float, trials: int, people: int, couples: int
) -> Figures:
    """Return a share in percent, with Wilson's interval for the trials that it is worth.

    Where all trials agree there is no variance, and each couple of people counts as one trial.
    """
    freedom, spread = max(people - 1, 1), share * (1 - share)
    worth = spread / max(variance * people / freedom, spread / trials) if spread else couples
    pull = float(stdtrit(freedom, 0.975)) ** 2 / worth
    middle, margin = share + pull / 2, float(np.sqrt(pull * spread + pull**2 / 4))
    low, high = (middle - margin) / (1 + pull), (middle + margin) / (1 + pull)
    ends = [min(max(low, 0.0), share), max(min(high, 1.0), share)]
    return {name: 100 * share, f"{name}_interval": [100 * end for end in ends]}
