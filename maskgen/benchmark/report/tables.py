"""The tables of the terminal and of the page."""

from collections.abc import Sequence

from maskgen.benchmark.results import Result

Table = list[list[str]]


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
