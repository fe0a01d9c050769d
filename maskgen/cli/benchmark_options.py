"""Options that the benchmark commands share."""

import click

from maskgen.cli.options import EXISTING

pair_list = click.option(
    "--pairs",
    type=EXISTING,
    multiple=True,
    show_default="the folder's own",
    help="A pair list, or CFP's Protocol/Split/FP. Repeat it to join lists.",
)
aligned = click.option(
    "--aligned", is_flag=True, help="The images are ArcFace crops, even where no face is found."
)
whole = click.option("--whole", is_flag=True, help="Resize each image as it is, with no search.")
