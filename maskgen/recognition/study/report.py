"""The study's tables and charts, beside the figures of the paper that it repeats."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from maskgen.files import write_bytes
from maskgen.models.cbam.architecture import ATTENTIONS
from maskgen.recognition.plots import panels, write_figure
from maskgen.recognition.settings import StudySettings

REPORT_FILES = ("study.md", "study.json", "cropping.png", "comparison.png")
FORMAT = 1
CASES = {1: (True, "masked"), 2: (True, "clean"), 3: (False, "masked"), 4: (False, "clean")}
"""For each case: whether training is masked, and how the test faces look."""
BEST_CROPS = {1: 0.9, 2: 0.7, 3: 0.7, 4: 0.9}
"""The paper's choices, so that none is picked on our test faces. Case 4 takes case 1's."""


@dataclass(frozen=True)
class Variant:
    """One model of the study."""

    attention: str
    crop: float | None
    masked: bool
    head: str = "softmax"

    @property
    def name(self) -> str:
        """The name of its folder."""
        crop = "uncut" if self.crop is None else f"crop{self.crop:g}"
        return f"{self.attention}-{self.head}-{crop}-{'masked' if self.masked else 'clean'}"


@dataclass(frozen=True)
class Cell:
    """One accuracy: a model, the look of the test faces, and the paper's figure if it has one."""

    variant: Variant
    test: str
    paper: float | None


@dataclass(frozen=True)
class Table:
    title: str
    corner: str
    rows: dict[str, dict[str, Cell]]


Results = dict[Variant, dict[str, float]]

# The accuracies published by Li et al., on 150 people of CASIA-WebFace.
_PAPER_UNCUT = {
    "none": (85.925, 41.925, 43.329, 94.211),
    "bam": (87.725, 45.292, 43.721, 94.327),
    "se": (85.526, 44.122, 43.444, 94.376),
    "cbam": (88.5, 46.828, 43.689, 94.411),
    "cosface": (87.906, 45.372, 43.551, 94.761),
    "arcface": (88.01, 45.494, 44.012, 94.812),
}
_PAPER_BOTH = (91.525, 86.853, 81.421, 92.612)
_PAPER_SWEEP = {  # cases 1 to 3 with CBAM, then without attention
    0.4: (80.066, 80.122, 74.929, 79.423, 77.426, 74.162),
    0.5: (82.152, 82.796, 76.962, 81.547, 79.206, 75.124),
    0.55: (83.371, 83.906, 79.12, 82.169, 79.461, 77.426),
    0.6: (84.293, 85.507, 81.25, 83.962, 81.427, 80.012),
    0.65: (85.263, 85.976, 82.01, 83.991, 82.529, 80.602),
    0.7: (85.461, 86.853, 82.533, 84.101, 83.121, 81.421),
    0.75: (87.292, 86.211, 81.439, 85.264, 82.112, 80.042),
    0.8: (89.163, 85.843, 81.359, 85.921, 82.011, 79.429),
    0.85: (89.31, 85.162, 80.101, 86.796, 81.864, 78.926),
    0.9: (91.529, 84.497, 76.348, 87.063, 81.519, 75.42),
    0.95: (91.01, 82.969, 75.912, 86.977, 80.974, 74.194),
    1.0: (90.95, 80.01, 74.606, 86.539, 80.112, 73.12),
    1.1: (90.212, 77.212, 71.421, 86.32, 76.421, 69.521),
    1.2: (89.492, 73.012, 66.437, 86.101, 73.112, 64.421),
}
_LABELS = {"none": "Baseline", "bam": "BAM", "se": "SE", "cbam": "CBAM"}
_SWEEPS = {"cbam": "Cropping with CBAM (Table 4)", "none": "Cropping without attention (Table 5)"}
_COMPARISON = "Comparison (Table 6)"


def _cell(case: int, attention: str, crop: float | None = None, head: str = "softmax") -> Cell:
    masked, test = CASES[case]
    paper = None
    if crop is None:
        paper = _PAPER_UNCUT[attention if head == "softmax" else head][case - 1]
    elif crop in _PAPER_SWEEP and case < 4:
        paper = _PAPER_SWEEP[crop][case - 1 + 3 * (attention == "none")]
    return Cell(Variant(attention, crop, masked, head), test, paper)


def _attentions(case: int) -> dict[str, Cell]:
    return {_LABELS[attention]: _cell(case, attention) for attention in ATTENTIONS}


def _comparison(case: int) -> dict[str, Cell]:
    both = _cell(case, "cbam", BEST_CROPS[case])
    return _attentions(case) | {
        "CosFace": _cell(case, "none", head="cosface"),
        "ArcFace": _cell(case, "none", head="arcface"),
        "CBAM and crop": Cell(both.variant, both.test, _PAPER_BOTH[case - 1]),
    }


def plan(study: StudySettings) -> list[Table]:
    """Return the tables of the chosen parts. Their cells say which models to train."""
    tables = []
    if "attention" in study.parts:
        rows = {f"Case {case}": _attentions(case) for case in CASES}
        tables.append(Table("Attention (Table 1)", "", rows))
    if "plain" in study.parts:
        cells = {name: Cell(c.variant, c.test, None) for name, c in _attentions(4).items()}
        tables.append(Table("Attention, with no masks drawn (Table 2)", "", {"Accuracy": cells}))
    if "cropping" in study.parts:
        crops = {f"{crop:g}": crop for crop in sorted(study.crops)} | {"Uncut": None}
        for attention, title in _SWEEPS.items():
            rows = {
                label: {f"Case {case}": _cell(case, attention, crop) for case in (1, 2, 3)}
                for label, crop in crops.items()
            }
            tables.append(Table(title, "Crop (L)", rows))
    if "comparison" in study.parts:
        tables.append(Table(_COMPARISON, "", {f"Case {c}": _comparison(c) for c in CASES}))
    return tables


def _ours(cell: Cell, results: Results) -> float:
    return results.get(cell.variant, {}).get(cell.test, math.nan)


def _pair(ours: float, paper: float | None, form: str = ".2f") -> str:
    text = "not run" if math.isnan(ours) else format(ours, form)
    return text if paper is None else f"{text} ({paper:{form}})"


def _markdown(table: Table, results: Results) -> str:
    columns = list(next(iter(table.rows.values())))
    lines = [[table.corner, *columns], ["---"] + ["---:"] * len(columns)]
    for label, cells in table.rows.items():
        lines.append([label, *(_pair(_ours(c, results), c.paper) for c in cells.values())])
    if "Uncut" in table.rows:
        for crop in sorted({f"{crop:g}" for crop in BEST_CROPS.values()} & table.rows.keys()):
            gains = [
                _pair(
                    _ours(cut, results) - _ours(uncut, results),
                    (cut.paper or 0) - (uncut.paper or 0),
                    "+.2f",
                )
                for cut, uncut in zip(
                    *(table.rows[r].values() for r in (crop, "Uncut")), strict=True
                )
            ]
            lines.append([f"Gain of {crop} over uncut", *gains])
    return f"## {table.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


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


def write_report(folder: Path, tables: list[Table], results: Results, method: str) -> str:
    """Write `study.md`, `study.json` and the charts, and return the Markdown."""
    parts = [f"# Cropping and attention\n\n{method}\n"]
    parts += [_markdown(table, results) for table in tables]
    if sweeps := [table for table in tables if table.title in _SWEEPS.values()]:
        _plot_sweeps(folder / "cropping.png", sweeps, results)
        parts.append("![Accuracy against the crop](cropping.png)\n")
    for table in tables:
        if table.title == _COMPARISON:
            _plot_bars(folder / "comparison.png", table, results)
            parts.append("![Accuracy of each model in each case](comparison.png)\n")
    models = [
        {"name": variant.name, **asdict(variant), "held_out": row}
        for variant, row in results.items()
    ]
    summary = {"format": FORMAT, "method": method, "models": models}
    write_bytes(folder / "study.json", json.dumps(summary, indent=1).encode())
    write_bytes(folder / "study.md", (text := "\n".join(parts)).encode())
    return text
