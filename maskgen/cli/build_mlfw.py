"""`maskgen build-mlfw`."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

from maskgen.benchmark.settings import PROTOCOLS, BuildSettings
from maskgen.cli import options
from maskgen.settings import MaskSettings

_FALLBACKS = {
    "five-points": "the data set's own five points",
    "centre": "the centre of the photo",
}


@click.command()
@click.argument("images", type=options.EXISTING_FOLDER)
@options.pair_list
@options.out("The benchmark's folder.", folder=True)
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default=BuildSettings.protocol,
    help="paper: MLFW's three scenarios. random: masks drawn at random. probe: the second photo "
    "of every pair. both: both photos. clean: no masks.",
)
@options.mask_options(BuildSettings.mask.look)
@options.detector
@options.seed
@options.jobs
@options.overwrite
def command(
    images: Path,
    pairs: tuple[Path, ...],
    out: Path,
    jobs: int | None,
    overwrite: bool,
    **values: Any,
) -> None:
    """Build an MLFW-style benchmark from photos and a pair list.

    IMAGES is a flat folder, one folder per person, or an unpacked CALFW download. Run the same
    command again to resume.
    """
    started = time.perf_counter()
    settings = options.build(BuildSettings, values, mask=options.build(MaskSettings, values))

    from maskgen.benchmark.build import build_mlfw

    with options.resumable(), options.progress_bar() as progress:
        built = build_mlfw(
            images, out, pairs, settings, overwrite=overwrite, jobs=jobs, progress=progress
        )
    click.echo(
        f"Built {len(built.pairs):,} pairs from {built.found_by.total():,} photos in "
        f"{time.perf_counter() - started:.1f} s, into {click.format_filename(out)}\n"
        f"  {built.masked:,} of the {2 * len(built.pairs):,} images are masked"
    )
    for scenario, count in sorted(Counter(pair.scenario for pair in built.pairs).items()):
        click.echo(f"  {count:,} {scenario}")
    for how, place in _FALLBACKS.items():
        if built.found_by[how]:
            click.echo(
                f"  {built.found_by[how]:,} faces were not found, and were placed by {place}"
            )
