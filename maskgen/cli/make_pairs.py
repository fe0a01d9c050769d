"""`maskgen make-pairs`."""

from pathlib import Path

import click

from maskgen.benchmark.settings import PAIR_COUNT
from maskgen.cli import options


@click.command()
@click.argument("images", type=options.EXISTING_FOLDER)
@options.out("The list to write.")
@click.option(
    "--count",
    type=int,
    show_default=f"{PAIR_COUNT}, or as many as the photos allow",
    help="Pairs in all: a multiple of 20.",
)
@options.person
@options.seed
@options.overwrite
def command(
    images: Path, out: Path, count: int | None, person: str | None, seed: int, overwrite: bool
) -> None:
    """Make a balanced 10-fold pair list, with no person in two folds if there are enough people.

    IMAGES has one folder per person, unless --person says otherwise.
    """
    from maskgen.benchmark.pairs import format_pairs
    from maskgen.benchmark.pairs.make import make_pairs
    from maskgen.files import check_output, write_bytes

    pairs, apart = make_pairs(images, count, seed, person)
    text = format_pairs(pairs)
    check_output(out, "make-pairs", overwrite, content=text)
    write_bytes(out, text)
    photos = {name for pair in pairs for name in pair[:2]}
    click.echo(
        f"Wrote {len(pairs):,} pairs of {len(photos):,} photos to {click.format_filename(out)}: "
        "ten folds, half of each same-person."
    )
    if not apart:
        click.echo(
            "The folds share people, so accuracy may be a little high. Folds that share none need "
            "20 people, 10 of them with two photos or more."
        )
    if count is None and len(pairs) < PAIR_COUNT:
        click.echo(f"The photos are too few for the usual {PAIR_COUNT:,} distinct pairs.")
