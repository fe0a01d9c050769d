"""Options that the benchmark commands share."""

import click

from maskgen.cli.options import EXISTING_FILE

pair_list = click.option(
    "--pairs",
    type=EXISTING_FILE,
    show_default="the folder's own",
    help="A pair list, laid out as LFW's, CALFW's or CPLFW's, or in three columns.",
)
aligned = click.option(
    "--aligned", is_flag=True, help="The images are ArcFace crops, even where no face is found."
)
whole = click.option("--whole", is_flag=True, help="Resize each image as it is, with no search.")
