"""The few figures with which the page opens."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from maskgen.benchmark.audit.intervals import Figures
from maskgen.benchmark.report.tables import interval, percent
from maskgen.benchmark.results import Result


class Headline(NamedTuple):
    """One rate, what it measures, and a line of context."""

    label: str
    value: str
    detail: str


def headlines(result: Result) -> list[Headline]:
    """Return the four figures that tell most, of those that were measured."""
    return list(islice(_candidates(result), 4))


def _of(label: str, figures: Figures, name: str, clean: float | None = None) -> Headline:
    context = "" if clean is None else f"; {percent(clean)}% on the baseline"
    return Headline(label, percent(figures[name]), interval(figures, name) + context)


def _candidates(result: Result) -> Iterator[Headline]:
    accuracy = {"accuracy": result.accuracy, "accuracy_interval": result.accuracy_interval}
    yield _of(
        "Accuracy", accuracy, "accuracy", result.baseline.accuracy if result.baseline else None
    )
    if result.at_clean_threshold:
        row = result.at_clean_threshold[0]
        yield _of("False non-matches at the clean 1% threshold", row, "fnmr", row["clean_fnmr"])
        yield _of("False matches at that threshold", row, "fmr", row["clean_fmr"])
        rows = {name: group["at_clean_threshold"][0] for name, group in result.scenarios.items()}
        rows = {name: row for name, row in rows.items() if row["fmr"] is not None}
        if len(rows) > 1:
            name = max(rows, key=lambda name: rows[name]["fmr_interval"][0])
            yield _of(f"False matches for {name}", rows[name], "fmr", rows[name]["clean_fmr"])
    if result.all_pairs and result.all_pairs["genuine"] and result.all_pairs["at_fmr"]:
        row = result.all_pairs["at_fmr"][:5][-1]
        odds = f"1 in {round(100 / row['target_fmr']):,}"
        yield _of(f"False non-matches at {odds} false matches", row, "fnmr")
    if result.identification:
        yield _of(
            f"Rank 1 among {result.identification['gallery']:,} people",
            result.identification,
            "rank_1",
        )
    if result.scenarios:
        name = min(result.scenarios, key=lambda name: result.scenarios[name]["accuracy"])
        yield _of(f"Accuracy for {name}, the hardest", result.scenarios[name], "accuracy")
    for far, tar in list(result.metrics.tar_at_far.items())[1:2]:
        yield Headline(
            f"True accepts at {100 * far:g}% false accepts", percent(tar), "all folds together"
        )
    yield Headline("Equal error rate", percent(result.metrics.eer), "all folds together")
