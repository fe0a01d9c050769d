"""Loss curves and the study's charts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskgen.errors import require
from maskgen.files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = list[dict[str, float]]


def panels(count: int, share_y: bool = False) -> tuple["Figure", Any]:
    """Return a figure with a row of panels. It needs no display, and leaves pyplot alone."""
    figure = require("matplotlib.figure", extra="torch").Figure(
        figsize=(5.5 * count, 4), layout="constrained"
    )
    axes = figure.subplots(1, count, sharey=share_y, squeeze=False)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
        panel.grid(axis="y", alpha=0.3)
    return figure, axes


def write_figure(path: Path, figure: "Figure") -> None:
    """Write a whole PNG, or none."""
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=120)


def write_curves(path: Path, losses: Rows, held_out: Rows, measure: str) -> None:
    """Plot the training loss, and beside it the score on the held-out faces."""
    figure, axes = panels(2 if held_out else 1)
    marker = "." if len(losses) < 40 else None
    axes[0].plot(*([row[key] for row in losses] for key in ("epoch", "loss")), marker=marker)
    axes[0].set(title="Training", xlabel="epoch", ylabel="loss")
    if held_out:
        for name in "clean", "masked":
            if name in held_out[0]:
                points = ([row[key] for row in held_out] for key in ("epoch", name))
                axes[1].plot(*points, marker=".", label=name)
        axes[1].set(title="Held-out faces", xlabel="epoch", ylabel=measure)
        axes[1].legend(frameon=False)
    write_figure(path, figure)
