"""One self-contained HTML page: headlines, tables, curves, score histograms and the worst pairs."""

import base64
import math
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from maskgen import __version__
from maskgen.benchmark.datasets.open import Benchmark
from maskgen.benchmark.report.headline import headlines
from maskgen.benchmark.report.tables import tables
from maskgen.benchmark.results import Result
from maskgen.files import signature, write_bytes
from maskgen.images import Photo, encode

WIDTH, HEIGHT = 440, 250  # of a chart's plotting area
_BINS = 50
_WORST = 8


def write_report(path: Path, benchmark: Benchmark, results: Sequence[Result]) -> None:
    """Write the page. It has no scripts, and loads nothing from anywhere."""

    @cache
    def thumbnail(name: str) -> str:
        jpeg = encode(Photo(benchmark.locate(name).framed(), "JPEG"))
        return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()

    source = files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(source).render(
        title=benchmark.path.resolve().name,
        results=results,
        headlines=list(map(headlines, results)),
        tables=tables(results),
        dets=[_det(results, every) for every in (False, True) if results[0].all_pairs or not every],
        rocs=[_roc(results, log) for log in (True, False)],
        histograms=[_histogram(result) for result in results],
        worst=[_worst(result) for result in results],
        thumbnail=thumbnail,
        width=WIDTH,
        height=HEIGHT,
        signature=signature("eval-pairs"),
        version=__version__,
    )
    write_bytes(path, page.encode(errors="replace"))


def _points(x: np.ndarray, y: np.ndarray) -> str:
    """Turn shares of the width and the height into SVG coordinates."""
    return " ".join(f"{a * WIDTH:.1f},{(1 - b) * HEIGHT:.1f}" for a, b in zip(x, y, strict=True))


def _runs(results: Sequence[Result]) -> Iterator[tuple[Result, dict[str, Any]]]:
    """Yield each result with the style of its line. A baseline's is dashed."""
    for colour, result in enumerate(results):
        for run in filter(None, (result.baseline, result)):
            yield run, {"colour": colour % 6, "dashed": run is not result}


def _steps(x: np.ndarray, y: np.ndarray) -> dict[str, str]:
    return {"points": _points(np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1])}


def _roc(results: Sequence[Result], log: bool) -> dict[str, Any]:
    decades = max(1, math.ceil(-math.log10(results[0].metrics.roc[1, 0]) - 1e-9))
    lines = []
    for run, style in _runs(results):
        far, tar = run.metrics.roc.T
        x = 1 + np.log10(np.maximum(far, 10.0**-decades)) / decades if log else far
        lines.append(style | _steps(x, tar))
    percents = [(share / 100, f"{share}%") for share in range(0, 101, 20)]
    return {"lines": lines, "x": _powers(decades) if log else percents, "y": percents, "log": log}


def _det(results: Sequence[Result], every: bool) -> dict[str, Any]:
    """Plot one error rate against the other, both on log axes: for the list, or for every pair."""
    curves = []
    for run, style in _runs(results):
        far, tar = run.metrics.roc.T
        det = run.all_pairs["det"] if every and run.all_pairs else 100 * np.c_[far, 1 - tar]
        curves.append((np.reshape(det, (-1, 2)) / 100, style))
    seen = np.concatenate([rates for rates, _ in curves])
    least = seen.min(axis=0, where=seen > 1e-12, initial=0.1)
    decades = np.ceil(-np.log10(least) - 1e-9).astype(int)
    lines = []
    for rates, style in curves:
        x, y = (1 + np.log10(np.maximum(rates[rates[:, 0] > 0], 10.0**-decades)) / decades).T
        lines.append(style | _steps(x, y))
    return {"lines": lines, "x": _powers(decades[0]), "y": _powers(decades[1]), "every": every}


def _powers(decades: int) -> list[tuple[float, str]]:
    """Label a log axis that ends at 100%."""
    small = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
    return [
        (
            1 - n / decades,
            f"{100 / 10**n:g}%" if decades < 6 else "10⁻" + str(n).translate(small) if n else "1",
        )
        for n in range(decades + 1)
    ]


def _histogram(result: Result) -> dict[str, Any]:
    same = np.array([pair.same for pair in result.pairs])
    sign = 1 if result.metric == "cosine" else -1
    values = sign * result.scores.astype(float)
    edges = np.histogram_bin_edges(values, _BINS)
    low, span = edges[0], edges[-1] - edges[0]
    counts = [np.histogram(values[members], edges)[0] for members in (~same, same)]
    top = 1.05 * np.max(counts)
    x = np.repeat((edges - low) / span, 2)
    return {
        "areas": [_points(x, np.r_[0, np.repeat(count / top, 2), 0]) for count in counts],
        "threshold": np.clip((sign * result.metrics.thresholds.mean() - low) / span, 0, 1) * WIDTH,
        "x": _ticks(low, low + span),
        "y": [tick for tick in _ticks(0, top) if "." not in tick[1]],
        "label": "Cosine similarity" if sign > 0 else "Euclidean distance",
    }


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Choose round values along an axis, each with its share of the way."""
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(n * power for n in (1, 2, 5, 10) if (high - low) / (n * power) <= 7)
    values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [((value - low) / (high - low), f"{value:,.6g}") for value in values]


def _worst(result: Result) -> dict[str, Any]:
    """List each class's errors, the worst first."""
    wrong = np.flatnonzero(~result.metrics.correct)
    wrong = wrong[np.argsort(result.scores[wrong], kind="stable")]
    sign = 1 if result.metric == "cosine" else -1
    groups = {}
    for title, same in (("One person, judged as two", True), ("Two people, judged as one", False)):
        rows = [row for row in (wrong if same else wrong[::-1]) if result.pairs[row].same == same]
        shown = [(result.pairs[row], sign * result.scores[row] + 0.0) for row in rows[:_WORST]]
        groups[title] = {"count": len(rows), "shown": shown}
    return groups
