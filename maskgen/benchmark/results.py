"""One model's result on one benchmark, and its JSON form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.audit.intervals import Figures, Trials
from maskgen.benchmark.audit.rates import Errors, thresholds
from maskgen.benchmark.metrics import Metrics
from maskgen.benchmark.pairs import Pair
from maskgen.benchmark.protocol import SCENARIOS
from maskgen.benchmark.settings import EvalSettings
from maskgen.errors import MaskgenError
from maskgen.files import signature
from maskgen.models.embedder import Embedder

FORMAT_VERSION = 1
_ALIGNMENTS = {
    "aligned": "aligned crops, used as they are",
    "landmarks": "aligned by their stored points",
    "found": "aligned by the face finder",
    "whole": "used whole",
    "centre": "with no face found, cut where faces usually lie",
}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One model's score on one benchmark. Accuracies are in percent.

    Attributes:
        dataset: the folder or `.bin` that was scored.
        pair_list: its list, unless it is a `.bin`.
        model: what was run.
        metric: "cosine" or "euclidean".
        settings: how it was run.
        pairs: every pair, in the list's order.
        scores: for each pair, the cosine, or minus the Euclidean distance.
        metrics: the folds, thresholds and ROC measures.
        alignment: how many images were aligned in each way.
        cut_at_centre: the images in which no face was found.
        self_pairs: the pairs that compare a file with itself, or with a copy. They are scored.
        model_seconds: the time spent inside the model.
        images: the name of every image.
        embeddings: (images, D). They have length 1 if the metric is the cosine.
        people: (pairs, 2): a number for the person on each side.
        people_known: whether the paths told who they are. If not, same-person pairs link them.
        baseline: the result on the same pairs without masks, in the same order.
        groups: for each field of `settings.by`, the indices of each value's pairs.
        all_pairs: with `settings.all_pairs`, as in the JSON.
        identification: with `settings.identify`, as in the JSON.
    """

    dataset: Path
    pair_list: Path | None
    model: Embedder
    metric: str
    settings: EvalSettings
    pairs: list[Pair]
    scores: NDArray[np.float32]
    metrics: Metrics
    alignment: dict[str, int]
    cut_at_centre: list[str]
    self_pairs: list[Pair]
    model_seconds: float
    images: list[str]
    embeddings: NDArray[np.float32]
    people: NDArray[np.intp]
    people_known: bool
    baseline: "Result | None" = None
    groups: dict[str, dict[str, NDArray[np.intp]]] = field(default_factory=dict)
    all_pairs: dict[str, Any] | None = None
    identification: dict[str, Any] | None = None

    @property
    def accuracy(self) -> float:
        """The mean of the folds."""
        return self.metrics.accuracy

    @property
    def std(self) -> float:
        """The population deviation of the folds."""
        return self.metrics.std

    @property
    def standard_error(self) -> float:
        """The standard error of their mean."""
        return self.metrics.standard_error

    @property
    def accuracy_interval(self) -> list[float]:
        """The 95% interval of the accuracy. Like every other, it takes people as its units."""
        return self._trials.rate("accuracy", self.metrics.correct)["accuracy_interval"]

    @cached_property
    def scenarios(self) -> dict[str, dict[str, Any]]:
        """Each scenario's count of pairs and its rates, at the thresholds of the whole set."""
        names = np.array([pair.scenario for pair in self.pairs])
        found = set(names.tolist()) - {""}
        order = [s for s in SCENARIOS if s in found] + sorted(found - set(SCENARIOS))
        return {name: self._summary(np.flatnonzero(names == name)) for name in order}

    @cached_property
    def by(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The same as `scenarios`, for each field of `settings.by`."""
        return {
            name: {value: self._summary(members) for value, members in groups.items()}
            for name, groups in self.groups.items()
        }

    @property
    def drop(self) -> dict[str, Any] | None:
        """The fall from the baseline's accuracy in points, its interval and its p-value."""
        if self.baseline is None:
            return None
        return self._trials.difference("drop", self.baseline.metrics.correct, self.metrics.correct)

    @cached_property
    def at_clean_threshold(self) -> list[dict[str, Any]]:
        """The error rates at the baseline's thresholds for false match rates of 1% and lower.

        It is empty without a baseline, or with fewer than 100 different-person pairs.
        """
        return self._at_clean_threshold(np.arange(len(self.pairs)))

    def difference_from(self, other: "Result") -> dict[str, Any]:
        """Return this accuracy less that of `other`, on the same pairs, as `drop` does."""
        if [pair[2:4] for pair in other.pairs] != [pair[2:4] for pair in self.pairs]:
            raise MaskgenError("a paired test needs two results on the same pairs")
        return self._trials.difference("difference", self.metrics.correct, other.metrics.correct)

    @cached_property
    def _same(self) -> NDArray[np.bool_]:
        return np.array([pair.same for pair in self.pairs])

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self.people, np.array([pair.fold for pair in self.pairs]))

    @cached_property
    def _clean_thresholds(self) -> dict[float, float]:
        return thresholds(self.baseline.scores[~self._same]) if self.baseline else {}

    def _at_clean_threshold(self, members: NDArray[np.intp]) -> list[Figures]:
        errors = Errors(self._same[members], self.people[members])
        return [
            {"target_fmr": target, "threshold": bar}
            | errors.rates(self.scores[members] >= bar)
            | errors.rates(self.baseline.scores[members] >= bar, "clean_")
            for target, bar in self._clean_thresholds.items()
            if self.baseline
        ]

    def _summary(self, members: NDArray[np.intp]) -> Figures:
        same, people = self._same[members], self.people[members]
        correct = self.metrics.correct[members]
        trials = Trials(people)
        summary = {"pairs": len(members)} | trials.rate("accuracy", correct)
        summary |= Errors(same, people).rates(correct == same)
        if self.baseline:
            summary |= trials.difference("drop", self.baseline.metrics.correct[members], correct)
            summary["at_clean_threshold"] = self._at_clean_threshold(members)
        return summary

    def to_dict(self) -> dict[str, Any]:
        """Return the result as it stands in `eval-pairs --json`."""
        fields: Figures = {
            "model": self.model.name,
            "revision": self.model.revision,
            "dataset": str(self.dataset),
            "pair_list": self.pair_list and str(self.pair_list),
            "accuracy": self.accuracy,
            "accuracy_interval": self.accuracy_interval,
            "std": self.std,
            "standard_error": self.standard_error,
            "pairs": len(self.pairs),
            "people": self._trials.people if self.people_known else None,
            "folds": self.metrics.folds.tolist(),
            "thresholds": self.metrics.thresholds.tolist(),
            "auc": self.metrics.auc,
            "eer": self.metrics.eer,
            "tar_at_far": {f"{far:g}": tar for far, tar in self.metrics.tar_at_far.items()},
            "preprocessing": self.model.preprocessing,
            "metric": self.metric,
            "flip": self.settings.flip,
            "crop": self.settings.crop,
            "alignment": self.alignment,
            "cut_at_centre": self.cut_at_centre,
            "self_pairs": [list(pair[:2]) for pair in self.self_pairs],
            "model_seconds": round(self.model_seconds, 3),
            "note": self.model.note,
        }
        for name in ("scenarios", "by", "all_pairs", "identification"):
            if getattr(self, name):
                fields[name] = getattr(self, name)
        if self.baseline:
            fields["at_clean_threshold"] = self.at_clean_threshold
            fields |= {"baseline": self.baseline.to_dict(), **(self.drop or {})}
        return fields

    def describe_images(self) -> str:
        """Say in one line what was scored."""
        same = sum(pair.same for pair in self.pairs)
        ways = "; ".join(f"{n:,} {_ALIGNMENTS[how]}" for how, n in self.alignment.items())
        line = (
            f"{len(self.pairs):,} pairs, {same:,} of them same-person, in "
            f"{len(self.metrics.folds)} folds. Images: {ways}."
        )
        if self.self_pairs:
            line += f" Pairs that compare a file with itself: {len(self.self_pairs):,}."
        return line + " --json lists them." * bool(self.self_pairs or self.cut_at_centre)

    def describe_intervals(self) -> str:
        """Say in one line what the intervals rest on."""
        units = (
            f"the {self._trials.people:,} people"
            if self.people_known
            else "photos that same-person pairs link, since the paths do not name the people"
        )
        return f"Rates are in percent. Their 95% intervals resample {units}."

    def describe_model(self) -> str:
        """Say in one line how the faces reached the model, and how they were compared."""
        steps = [self.model.preprocessing]
        if self.settings.crop is not None:
            steps.append(f"grey from {self.settings.crop:g} eye distances below the eyes")
        steps.append("with the mirror image" if self.settings.flip else "no mirror image")
        steps.append("cosine" if self.metric == "cosine" else "Euclidean distance")
        return f"{'; '.join(steps)}. {self.model.note}".strip()

    def __repr__(self) -> str:
        return f"<Result: {self.model.name} on {self.dataset}, {self.accuracy:.2f}%>"


def to_json(results: Sequence[Result]) -> dict[str, Any]:
    """Return the first model's fields at the top level, and every model's under `models`."""
    models = [result.to_dict() for result in results]
    for fields, result in zip(models[1:], results[1:], strict=True):
        fields |= result.difference_from(results[0])
    about = {"format_version": FORMAT_VERSION, "about": signature("eval-pairs")}
    return {**about, **models[0], "models": models}
