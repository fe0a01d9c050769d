"""The study's tables and charts, beside the figures of the paper that it repeats."""

import json
import math
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from statistics import mean, stdev

from maskgen.files import write_bytes
from maskgen.recognition.plots import panels, write_figure
from maskgen.recognition.study.plan import BEST_CROPS, COMPARISON, SWEEPS, Cell, Results, Table
from maskgen.recognition.study.verification import DRAWS, PAPER, Verified

REPORT_FILES = ("study.md", "study.json", "cropping.png", "comparison.png")
FORMAT = 1


def _seeds(cell: Cell, results: Results) -> dict[int, float]:
    """Return a cell's accuracy with each seed that has been trained."""
    return {
        variant.repeat: row[cell.test]
        for variant, row in results.items()
        if replace(variant, repeat=0) == cell.variant
    }


def _ours(cell: Cell, results: Results) -> float:
    return mean(list(_seeds(cell, results).values()) or [math.nan])


def _text(ours: Collection[float], paper: float | None, form: str = ".2f") -> str:
    text = format(mean(ours), form) if ours else "not run"
    if len(ours) > 1:
        text += f" ± {stdev(ours):.2f}"
    return text if paper is None else f"{text} ({paper:{form}})"


def _gain(cut: Cell, uncut: Cell, results: Results) -> str:
    after, before = _seeds(cut, results), _seeds(uncut, results)
    gains = [after[seed] - before[seed] for seed in after if seed in before]
    return _text(gains, cut.paper and uncut.paper and cut.paper - uncut.paper, "+z.2f")


def _section(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _markdown(table: Table, results: Results) -> str:
    columns = list(next(iter(table.rows.values())))
    rows = [
        [label, *(_text(_seeds(cell, results).values(), cell.paper) for cell in cells.values())]
        for label, cells in table.rows.items()
    ]
    for crop in sorted({f"{crop:g}" for crop in BEST_CROPS.values()} & table.rows.keys()):
        gains = (_gain(table.rows[crop][c], table.rows["Uncut"][c], results) for c in columns)
        rows.append([f"Gain of {crop} over uncut", *gains])
    return _section(table.title, [table.corner, *columns], rows)


def _verification(found: Verified) -> str:
    header = ["People", "Pairs", "Same person", "Threshold fitted to these", "Ten-fold threshold"]
    rows = [
        [
            f"{row['people']:,}",
            f"{row['pairs']:,.0f}",
            f"{row['same']:.2f}",
            _text([row["fitted"]], PAPER.get(row["people"])),
            f"{row['ten_fold']:.2f}",
        ]
        for row in found["rows"]
    ]
    return _section("Masked verification, by the number of people (Table 3)", header, rows) + (
        "\nThe uncut CBAM model of case 1, on the pairs among that many people, with both faces "
        f"masked. Each row is the mean of {DRAWS} draws of people. Calling every pair the same "
        "person would score the third column. The ten-fold threshold comes from the whole list. "
        f"Pairs left out, because a photo shows no face: {found['left_out']:,}.\n"
    )


def _plot_sweeps(path: Path, tables: list[Table], results: Results) -> None:
    figure, axes = panels(len(tables), share_y=True)
    for panel, table in zip(axes, tables, strict=True):
        crops = [label for label in table.rows if label != "Uncut"]
        places = [float(label) for label in crops]
        uncut = max(places, default=0) + 0.15
        for number, case in enumerate(table.rows["Uncut"]):
            cells = [row[case] for row in table.rows.values()]
            ours = [_ours(cell, results) for cell in cells]
            paper = [math.nan if cell.paper is None else cell.paper for cell in cells]
            colour = f"C{number}"
            panel.plot([*places, uncut], ours, "o-", color=colour, markersize=4, label=case)
            panel.plot([*places, uncut], paper, ".:", color=colour, alpha=0.6)
        panel.plot([], [], ".:", color="grey", label="the paper")
        panel.set_xticks([*places, uncut], [*crops, "uncut"], rotation=90)
        panel.set(title=table.title, xlabel="eye distances below the eyes")
    axes[0].set_ylabel("accuracy (%)")
    figure.legend(*axes[0].get_legend_handles_labels(), frameon=False, loc="outside right upper")
    write_figure(path, figure)


def _plot_bars(path: Path, table: Table, results: Results) -> None:
    figure, (panel,) = panels(1)
    figure.set_figwidth(8)
    columns = list(next(iter(table.rows.values())))
    width = 0.8 / len(columns)
    for number, column in enumerate(columns):
        places = [row - 0.4 + (number + 0.5) * width for row in range(len(table.rows))]
        heights = [_ours(row[column], results) for row in table.rows.values()]
        panel.bar(places, heights, width, label=column)
    panel.set_xticks(range(len(table.rows)), list(table.rows))
    panel.set(title=table.title, ylabel="accuracy (%)", ylim=(0, 100))
    figure.legend(frameon=False, loc="outside right upper")
    write_figure(path, figure)


def write_report(
    folder: Path, tables: list[Table], results: Results, verified: Verified | None, method: str
) -> str:
    """Write `study.md`, `study.json` and the charts, and return the Markdown."""
    parts = [f"# Cropping and attention\n\n{method}\n"]
    parts += [_markdown(table, results) for table in tables]
    if verified:
        parts.append(_verification(verified))
    if sweeps := [table for table in tables if table.title in SWEEPS.values()]:
        _plot_sweeps(folder / "cropping.png", sweeps, results)
        parts.append("![Accuracy against the crop](cropping.png)\n")
    for table in tables:
        if table.title == COMPARISON:
            _plot_bars(folder / "comparison.png", table, results)
            parts.append("![Accuracy of each model in each case](comparison.png)\n")
    models = [
        {"name": variant.name, **asdict(variant), "held_out": row}
        for variant, row in results.items()
    ]
    summary = {"format": FORMAT, "method": method, "models": models, "verification": verified}
    write_bytes(folder / "study.json", json.dumps(summary, indent=1).encode())
    write_bytes(folder / "study.md", (text := "\n".join(parts)).encode())
    return text
