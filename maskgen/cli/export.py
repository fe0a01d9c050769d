"""`maskgen export`."""

from collections import Counter
from pathlib import Path

import click

from maskgen.benchmark.settings import EvalSettings
from maskgen.cli import options
from maskgen.cli.benchmark_options import aligned, pair_list, whole
from maskgen.cli.options import landmarks
from maskgen.files import check_output


@click.command()
@click.argument("dataset", type=options.EXISTING)
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .bin file to write.",
)
@pair_list
@landmarks
@aligned
@whole
@options.overwrite
def command(
    dataset: Path,
    output: Path,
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

    check_output(output, "export", overwrite, filter(None, (dataset, *pairs, landmarks)))
    benchmark = open_benchmark(dataset, pairs, landmarks, options.build(EvalSettings, values))
    with options.progress_bar() as progress:
        faceless = export_bin(benchmark, output, progress)
    click.echo(f"Wrote {len(benchmark.pairs):,} pairs to {click.format_filename(output)}.")
    sizes = Counter(pair.fold for pair in benchmark.pairs)
    if len(sizes) != 10 or max(sizes.values()) > min(sizes.values()) + 1:
        click.echo("A .bin stores no folds: evaluators will cut it into ten, unlike this list's.")
    if faceless:
        click.echo(f"Images with no face found, cut where faces usually lie: {len(faceless):,}.")
        options.print_problems(faceless)
