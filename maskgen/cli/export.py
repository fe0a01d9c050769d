"""`maskgen export`."""

from collections import Counter
from pathlib import Path

import click

from maskgen.benchmark.settings import EvalSettings
from maskgen.cli import options
from maskgen.files import check_output


@click.command()
@click.argument("dataset", type=options.EXISTING)
@options.out("The .bin file to write.")
@options.pair_list
@options.landmarks
@options.aligned
@options.whole
@options.overwrite
def command(
    dataset: Path,
    out: Path,
    pairs: tuple[Path, ...],
    landmarks: Path | None,
    overwrite: bool,
    **values: bool,
) -> None:
    """Write a benchmark as an insightface .bin: 112×112 crops, in fold order.

    DATASET is anything that eval-pairs takes.
    """
    from maskgen.benchmark.datasets.open import open_benchmark
    from maskgen.benchmark.export import export_bin

    check_output(out, "export", overwrite, filter(None, (dataset, *pairs, landmarks)))
    benchmark = open_benchmark(dataset, pairs, landmarks, options.build(EvalSettings, values))
    with options.progress_bar() as progress:
        faceless = export_bin(benchmark, out, progress)
    click.echo(f"Wrote {len(benchmark.pairs):,} pairs to {click.format_filename(out)}.")
    sizes = Counter(pair.fold for pair in benchmark.pairs)
    if len(sizes) != 10 or max(sizes.values()) > min(sizes.values()) + 1:
        click.echo("A .bin stores no folds: evaluators will cut it into ten, unlike this list's.")
    if faceless:
        click.echo(f"Images with no face found, cut where faces usually lie: {len(faceless):,}.")
        options.print_problems(faceless)
