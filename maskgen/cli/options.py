"""Options and progress bars that several commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from maskgen.errors import printable
from maskgen.jobs.progress import Progress
from maskgen.models.device import DEVICES
from maskgen.settings import DETECTORS, LOOKS, FindSettings, MaskSettings

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

seed = click.option("--seed", default=0, help="Fixes every random choice.")
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace a file that is not this command's earlier result."
)
zip_encoding = click.option(
    "--zip-encoding", default="utf-8", help="Encoding of a zip file's names, such as gbk."
)
jobs = click.option(
    "--jobs", "-j", type=click.IntRange(1), show_default="all cores", help="Worker processes."
)
person = click.option(
    "--person",
    metavar="top|folder|folder-name|REGEX",
    help="Who a photo shows: its top folder, its own folder, that folder's name, or a match in "
    "its path.",
)
templates = click.option(
    "--templates",
    default=str(MaskSettings.templates),
    metavar="N,NAME,SHAPE,FOLDER",
    help="Any of these, with commas between: the first N built-in masks, one by its name, all of "
    "a shape such as surgical, a folder of your own.",
)
detector = click.option(
    "--detector",
    type=click.Choice(DETECTORS),
    default=FindSettings.detector,
    help="What finds the faces. builtin finds any pose. hog is the MLFW paper's, and needs the "
    "dlib extra. mtcnn needs the torch extra.",
)
landmarks = click.option(
    "--landmarks",
    type=EXISTING,
    metavar="FILE",
    help="The faces: a manifest, or a table or COCO file of boxes, five points or 68 points.",
)
pair_list = click.option(
    "--pairs",
    type=EXISTING,
    multiple=True,
    show_default="the folder's own",
    help="A pair list, or CFP's Protocol/Split/FP. Repeat it to join lists.",
)
aligned = click.option(
    "--aligned", is_flag=True, help="The images are ArcFace-aligned crops, so do not search them."
)
whole = click.option("--whole", is_flag=True, help="Resize each image as it is, with no search.")
device = click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    help="Where the networks run. auto takes CUDA, then MPS, then the CPU.",
)


def batch_size(field: str, default: int, help: str) -> Decorator:
    """Add `--batch-size`, for this field of the settings."""
    return click.option("--batch-size", "--batch", field, default=default, help=help)


def mask_probability(field: str, default: float) -> Decorator:
    """Add `--mask-probability`, for this field of the settings."""
    help = "Share of the images that get a mask. The rest stay as they are."
    return click.option("--mask-probability", "--probability", field, default=default, help=help)


def mixed_precision(default: bool) -> Decorator:
    """Add `--mixed-precision` and its opposite."""
    help = "Run maskgen's networks in 16 bits where the device has them: faster, but less exact."
    return click.option("--mixed-precision/--fp32", default=default, help=help)


def out(help: str, default: str | None = None, folder: bool = False) -> Decorator:
    """Add `--out`, a file or a folder. Without a default it is required."""
    kind = click.Path(dir_okay=folder, path_type=Path)
    given: dict[str, Any] = {"default": default} if default else {"required": True}
    return click.option("--out", "--output", "-o", "out", type=kind, help=help, **given)


def mask_options(look: str = MaskSettings.look) -> Decorator:
    """Add one option for each field of `MaskSettings`."""
    helps = {
        "alpha": "How closely the mask follows the face's lightness, from 0 to 1.",
        "blur": "Softness of the mask's edge: a Gaussian kernel at the working size, odd or 0.",
        "work_size": "Size to which a 250-pixel photo is enlarged for drawing.",
        "face_jitter": "Largest random shift of the top of the face, in eye distances.",
        "mask_jitter": "Largest random shift of the top of the mask, in eye distances.",
        "wear": "How masks are worn: correct, below-nose, chin, none, or a mix: correct=6,chin=1.",
        "coverage": "Height on the nose: low, medium, high, or a mix such as low=1,medium=2.",
    }
    options = [
        templates,
        click.option(
            "--look",
            type=click.Choice(LOOKS),
            default=look,
            help="paper: the MLFW paper's four steps. natural: a 3D mask in the photo's light.",
        ),
        *(
            click.option(
                f"--{name.replace('_', '-')}", default=getattr(MaskSettings, name), help=text
            )
            for name, text in helps.items()
        ),
        click.option(
            "--color",
            metavar="COLORS",
            help="Recolour the fabric: #3366cc, a CSS name, random, or a mix such as own=3,navy.",
        ),
        click.option("--pattern", type=EXISTING_FILE, help="Print this image on the fabric."),
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def build[Settings](kind: type[Settings], values: dict[str, Any], **more: Any) -> Settings:
    """Make a settings dataclass from the options that are named like its fields."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names} | more)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Give a callback that draws one bar for each stage, with the time that remains."""
    from tqdm import tqdm

    bars: dict[str, Any] = {}

    def close() -> None:
        while bars:
            bars.popitem()[1].close()

    def progress(stage: str, done: float, total: float | None, note: str) -> None:
        if stage not in bars:
            close()
            counted = "{n_fmt}/{total_fmt}, " if isinstance(total, int) else ""
            bars[stage] = tqdm(
                desc=stage,
                total=total,
                initial=done,
                smoothing=0,
                miniters=0,
                mininterval=0.2 if sys.stderr.isatty() else 30,
                bar_format="{l_bar}{bar}| " + counted + "{elapsed}, {remaining} left{postfix}",
            )
        bars[stage].set_postfix_str(note, refresh=False)
        bars[stage].n = done  # set, since a sum of fractions can pass the total
        bars[stage].update(0)

    try:
        yield progress
    finally:
        close()


@contextmanager
def resumable() -> Iterator[None]:
    """Answer Ctrl-C with how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        raise click.ClickException("interrupted: run the same command again to resume") from None


def print_problems(problems: list[str]) -> None:
    """List inputs by name."""
    for problem in problems:
        click.echo("    " + printable(problem))
