"""The tables of the terminal and of the page."""

import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from maskgen.benchmark.audit.intervals import Figures
from maskgen.benchmark.audit.rates import FEWEST_NEGATIVES
from maskgen.benchmark.results import Result
from maskgen.errors import printable

Results = Sequence[Result]
Row = list[str]


class Table(NamedTuple):
    """Its first row is the header. A table with no other row is only its note."""

    title: str
    rows: list[Row]
    note: str = ""
    labels: int = 1
    """How many columns, from the left, are words."""


def percent(value: float) -> str:
    """Write a rate with two decimals, or with two digits if it is small."""
    decimals = max(2, 1 - int(f"{value:.1e}".partition("e")[2])) if 1e-9 < abs(value) < 0.1 else 2
    return f"{value:.{decimals}f}"


def interval(figures: Figures, name: str) -> str:
    """Write a figure's interval."""
    return " to ".join(map(percent, figures[f"{name}_interval"]))


def _cell(figures: Figures, name: str) -> str:
    return "" if figures[name] is None else f"{percent(figures[name])} ({interval(figures, name)})"


def _p(value: float) -> str:
    return f"{value:.4f}" if value >= 0.0001 else "<0.0001"


def _each(
    title: str, results: Results, header: Row, rows: Callable[[Result], list[Row]], note: str
) -> Table:
    """Make a table with rows for each model, whose name is left out if there is only one."""
    several = len(results) > 1
    body = [[result.model.name] * several + row for result in results for row in rows(result)]
    return Table(title, [["Model"] * several + header, *body], note, 1 + several)


def tables(results: Results) -> Iterator[Table]:
    """Yield the tables of the terminal and the report."""
    first = results[0]
    yield _accuracy(results)
    if len(results) > 1:
        changes = {result.model.name: result.difference_from(first) for result in results[1:]}
        rows = [
            [name, _cell(d, "difference"), _p(d["difference_p"])] for name, d in changes.items()
        ]
        note = "In points of accuracy, by a two-sided paired test of each model on its own."
        yield Table(
            f"Difference from {first.model.name}", [["Model", "Difference", "p"], *rows], note
        )
    if first.baseline:
        yield from _against_baseline(results)
    if first.scenarios:
        yield from _grouped("Scenario", results, lambda result: result.scenarios)
    for field in first.groups:
        yield from _grouped(field, results, lambda result, field=field: result.by[field])  # type: ignore[misc]
    if first.all_pairs:
        yield from _all_pairs(results, first.all_pairs)
    if first.identification:
        yield from _identification(results, first.identification)
    header = ["Fold", *(str(n + 1) for n in range(len(first.metrics.folds)))]
    folds = [[r.model.name, *(f"{value:.2f}" for value in r.metrics.folds)] for r in results]
    yield Table("Folds", [header, *folds])


def _accuracy(results: Results) -> Table:
    rates = [f"TAR@FAR={100 * far:g}%" for far in results[0].metrics.tar_at_far]
    rows = [["Model", "Accuracy", "Std", "Std error", "95% interval", "AUC", "EER", *rates]]
    for result in results:
        m = result.metrics
        head = [f"{value:.2f}" for value in (m.accuracy, m.std, m.standard_error)]
        tail = [f"{value:.2f}" for value in (m.eer, *m.tar_at_far.values())]
        ends = " to ".join(map(percent, result.accuracy_interval))
        rows.append([result.model.name, *head, ends, f"{m.auc:.4f}", *tail])
    note = (
        "Each fold is judged at the threshold that is best on the other folds. Std is the folds' "
        "population deviation. AUC, EER and the true accept rates (TAR) are over all folds."
    )
    return Table("Accuracy", rows, note)


def _rates(rows: Sequence[Figures], *names: str) -> list[Row]:
    return [[f"{row['target_fmr']:g}%", *(_cell(row, name) for name in names)] for row in rows]


def _against_baseline(results: Results) -> Iterator[Table]:
    rows = [["Model", "Baseline", "Here", "Drop", "p"]]
    for result in results:
        drop = result.drop
        assert result.baseline and drop
        values = [f"{run.accuracy:.2f}" for run in (result.baseline, result)]
        rows.append([result.model.name, *values, _cell(drop, "drop"), _p(drop["drop_p"])])
    yield Table(
        "Drop from the baseline",
        rows,
        "In points of accuracy. Each pair is compared with itself unmasked.",
    )
    yield _each(
        "At the clean threshold",
        results,
        ["Target FMR", "Clean FNMR", "FMR", "FNMR"],
        lambda result: _rates(result.at_clean_threshold, "clean_fnmr", "fmr", "fnmr"),
        "The threshold is fixed on the baseline, as in a deployed system. FMR is the share of "
        "strangers who are matched, and FNMR the share of same-person pairs that are not."
        if results[0].at_clean_threshold
        else f"Too few different-person pairs: a false match rate of 1% needs {FEWEST_NEGATIVES}.",
    )


def _grouped(
    field: str, results: Results, groups: Callable[[Result], Mapping[str, Figures]]
) -> Iterator[Table]:
    # A group with one kind of pair has one kind of error, which its accuracy shows.
    mixed = any(None not in (g["fmr"], g["fnmr"]) for g in groups(results[0]).values())
    shown = {"accuracy": "Accuracy"} | ({"fmr": "FMR", "fnmr": "FNMR"} if mixed else {})
    title = "By scenario" if field == "Scenario" else f"By {field}"
    yield _each(
        title,
        results,
        [field, "Pairs", *shown.values()],
        lambda result: [
            [name, f"{group['pairs']:,}", *(_cell(group, key) for key in shown)]
            for name, group in groups(result).items()
        ],
        "At the thresholds of the whole set's folds.",
    )
    if results[0].at_clean_threshold:
        yield _each(
            f"{title}, at the clean threshold",
            results,
            [field, "Target FMR", "FMR", "FNMR"],
            lambda result: [
                [name, *row]
                for name, group in groups(result).items()
                for row in _rates(group["at_clean_threshold"], "fmr", "fnmr")
            ],
            "",
        )


def _all_pairs(results: Results, first: Figures) -> Iterator[Table]:
    def rows(result: Result, key: str) -> list[Row]:
        assert result.all_pairs
        parts = {"all": result.all_pairs, **result.all_pairs.get("scenarios", {})}
        if result.baseline and result.baseline.all_pairs and key == "at_fmr":
            parts["baseline"] = result.baseline.all_pairs
        return [
            [name, *row] for name, part in parts.items() for row in _rates(part[key], "fmr", "fnmr")
        ]

    header = ["Pairs", "Target FMR", "FMR", "FNMR"]
    note = (
        f"{first['images']:,} distinct images of {first['people']:,} people give "
        f"{first['genuine']:,} same-person and {first['impostor']:,} different-person pairs. "
        "No photo is compared with a masked copy of itself."
    )
    yield _each("All pairs", results, header, lambda result: rows(result, "at_fmr"), note)
    if (key := "at_clean_threshold") in first:
        yield _each(
            "All pairs, at the clean threshold", results, header, lambda r: rows(r, key), ""
        )


def _identification(results: Results, first: Figures) -> Iterator[Table]:
    def rows(result: Result) -> list[Row]:
        return [
            [
                name,
                _cell(found, "rank_1"),
                _cell(found, "rank_5"),
                *(_cell(row, "fnir") for row in found["open_set"][: len(alarms)]),
            ]
            for name, run in (("masked", result), ("bare", result.baseline))
            if run and (found := run.identification)
        ]

    alarms = [f"Missed at {row['target_fpir']:g}% false alarms" for row in first["open_set"]]
    note = (
        f"The gallery has one bare photo of each of {first['gallery']:,} people. Of the "
        f"{first['probes']:,} probes, {first['mated_probes']:,} show one of them. "
    ) + (
        "A false alarm is a match in the gallery without the probe's own person."
        if alarms
        else f"That is too few for the open set: 1% false alarms needs {FEWEST_NEGATIVES} probes."
    )
    yield _each("Identification", results, ["Probes", "Rank 1", "Rank 5", *alarms], rows, note)


def format_results(results: Results) -> str:
    """Return everything that `eval-pairs` prints."""
    first = results[0]
    lines = [f"{first.dataset}: {first.describe_images()}"]
    if first.baseline:
        lines.append(f"Baseline {first.baseline.dataset}: {first.baseline.describe_images()}")
    lines += [f"{result.model.name}: {result.describe_model()}" for result in results]
    lines.append(first.describe_intervals())
    for title, rows, note, labels in tables(results):
        widths = [max(map(len, column)) for column in itertools.zip_longest(*rows, fillvalue="")]
        lines += ["", title]
        for row in rows if len(rows) > 1 else ():
            cells = [
                (str.ljust if n < labels else str.rjust)(c, widths[n]) for n, c in enumerate(row)
            ]
            lines.append("  ".join(cells).rstrip())
        lines += textwrap.wrap(note, 100)
    return "\n".join(map(printable, lines))
