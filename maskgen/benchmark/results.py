"""One model's result on one benchmark, and its JSON form."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.metrics import Metrics, paired_drop
from maskgen.benchmark.pairs import Pair
from maskgen.benchmark.protocol import SCENARIOS
from maskgen.benchmark.settings import EvalSettings
from maskgen.files import signature
from maskgen.models.embedder import Embedder

FORMAT_VERSION = 1
_ALIGNMENTS = {
    "aligned": "aligned crops, used as they are",
    "landmarks": "aligned by their stored points",
    "found": "aligned by the face finder",
    "whole": "used whole",
    "centre": "with no face found, cut at the centre",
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
        baseline: the result on the same pairs without masks, in the same order.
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
    baseline: "Result | None" = None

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
    def scenarios(self) -> dict[str, dict[str, Any]]:
        """Each scenario's count of pairs and its accuracy, at the thresholds of the whole set."""
        names = np.array([pair.scenario for pair in self.pairs])
        found = set(names.tolist()) - {""}
        summary: dict[str, dict[str, Any]] = {}
        for name in [s for s in SCENARIOS if s in found] + sorted(found - set(SCENARIOS)):
            members = names == name
            correct = self.metrics.correct[members]
            summary[name] = {"pairs": len(correct), "accuracy": 100 * float(correct.mean())}
            if self.baseline:
                clean = self.baseline.metrics.correct[members]
                summary[name] |= _drop(clean, correct, np.zeros(len(correct), int))
        return summary

    @property
    def drop(self) -> dict[str, Any] | None:
        """The fall from the baseline's accuracy, in points, and its paired 95% interval."""
        if self.baseline is None:
            return None
        folds = np.array([pair.fold for pair in self.pairs])
        return _drop(self.baseline.metrics.correct, self.metrics.correct, folds)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as it stands in `eval-pairs --json`."""
        fields = {
            "model": self.model.name,
            "dataset": str(self.dataset),
            "pair_list": self.pair_list and str(self.pair_list),
            "accuracy": self.accuracy,
            "std": self.std,
            "standard_error": self.standard_error,
            "pairs": len(self.pairs),
            "folds": self.metrics.folds.tolist(),
            "thresholds": self.metrics.thresholds.tolist(),
            "scenarios": self.scenarios,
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
        if not fields["scenarios"]:
            del fields["scenarios"]
        if self.baseline:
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
    about = {"format_version": FORMAT_VERSION, "about": signature("eval-pairs")}
    return {**about, **models[0], "models": models}


def _drop(
    clean: NDArray[np.bool_], correct: NDArray[np.bool_], folds: NDArray[np.integer]
) -> dict[str, Any]:
    drop, low, high = paired_drop(clean, correct, folds)
    return {"drop": drop, "drop_interval": [low, high]}
