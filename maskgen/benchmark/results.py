"""One model's result on one benchmark, as JSON values and as tables."""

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
from maskgen.models.embedder import Embedder

FORMAT_VERSION = 1
_ALIGNMENTS = {
    "aligned": "aligned crops, used as they are",
    "landmarks": "aligned by their stored points",
    "mtcnn": "aligned by MTCNN",
    "centre": "with no face found, cut at the centre",
}

Table = list[list[str]]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Accuracies are in percent. `scores` and the baseline's follow the order of `pairs`."""

    dataset: Path
    pair_list: Path | None
    model: Embedder
    metric: str
    settings: EvalSettings
    pairs: list[Pair]
    scores: NDArray[np.float32]
    """The cosine, or minus the Euclidean distance."""
    metrics: Metrics
    alignment: dict[str, int]
    """How many images were aligned in each way."""
    model_seconds: float
    baseline: "Result | None" = None

    @property
    def accuracy(self) -> float:
        return self.metrics.accuracy

    @property
    def std(self) -> float:
        return self.metrics.std

    @property
    def standard_error(self) -> float:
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
        return (
            f"{len(self.pairs):,} pairs, {same:,} of them same-person, in "
            f"{len(self.metrics.folds)} folds. Images: {ways}."
        )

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
    return {"format_version": FORMAT_VERSION, **models[0], "models": models}


def tables(results: Sequence[Result]) -> dict[str, Table]:
    """Return the tables of the terminal and the report, by title. Each starts with its header."""
    first, names = results[0], [result.model.name for result in results]
    rates = [f"TAR@FAR={100 * far:g}%" for far in first.metrics.tar_at_far]
    summary = [["Model", "Accuracy", "Std", "Std error", "AUC", "EER", *rates]]
    for result in results:
        m = result.metrics
        head = [f"{value:.2f}" for value in (m.accuracy, m.std, m.standard_error)]
        tail = [f"{value:.2f}" for value in (m.eer, *m.tar_at_far.values())]
        summary.append([result.model.name, *head, f"{m.auc:.4f}", *tail])
    found = {"Accuracy": summary}
    if first.baseline:
        found["Drop from the baseline"] = [["Model", "Baseline", "Here", "Drop", "95% interval"]]
        for result in results:
            drop = result.drop
            assert result.baseline and drop
            values = [f"{v:.2f}" for v in (result.baseline.accuracy, result.accuracy, drop["drop"])]
            interval = "{:.2f} to {:.2f}".format(*drop["drop_interval"])
            found["Drop from the baseline"].append([result.model.name, *values, interval])
    if (scenarios := [result.scenarios for result in results])[0]:
        found["Scenarios"] = [["Scenario", "Pairs", *names]] + [
            [name, f"{row['pairs']:,}", *(f"{each[name]['accuracy']:.2f}" for each in scenarios)]
            for name, row in scenarios[0].items()
        ]
    found["Folds"] = [["Fold", *(str(n + 1) for n in range(len(first.metrics.folds)))]] + [
        [result.model.name, *(f"{value:.2f}" for value in result.metrics.folds)]
        for result in results
    ]
    return found


def format_results(results: Sequence[Result]) -> str:
    """Return everything that `eval-pairs` prints."""
    first = results[0]
    lines = [f"{first.dataset}: {first.describe_images()}"]
    if first.baseline:
        lines.append(f"Baseline {first.baseline.dataset}: {first.baseline.describe_images()}")
    lines += [f"{result.model.name}: {result.describe_model()}" for result in results]
    for table in tables(results).values():
        left, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines.append("")
        for name, *cells in table:
            lines.append("  ".join([name.ljust(left), *map(str.rjust, cells, widths)]))
    return "\n".join(lines)


def _drop(
    clean: NDArray[np.bool_], correct: NDArray[np.bool_], folds: NDArray[np.integer]
) -> dict[str, Any]:
    drop, low, high = paired_drop(clean, correct, folds)
    return {"drop": drop, "drop_interval": [low, high]}
