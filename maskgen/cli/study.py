"""maskgen study"""

from pathlib import Path
from typing import Any

import click

from maskgen.cli import options
from maskgen.cli import training_options as shared
from maskgen.recognition.settings import PARTS, Protocol, StudySettings


@click.command("study")
@click.option(
    "--part",
    "parts",
    type=click.Choice(PARTS),
    multiple=True,
    default=StudySettings.parts,
    help="The tables to make, in this order. It may be repeated. plain draws no masks.",
)
@click.option(
    "--crops",
    default=",".join(f"{crop:g}" for crop in StudySettings.crops),
    callback=shared.numbers(float),
    metavar="P,P,...",
    help="The sweep, in eye distances below the eyes. Uncut is always added.",
)
@click.option("--seeds", default=StudySettings.seeds, help="Trainings of each headline model.")
@click.option(
    "--lfw",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Bare photos with a pair list. Adds masked verification, by the number of people.",
)
@click.option(
    "--own-eyes/--fixed-row",
    default=Protocol.own_eyes,
    help="Cut each face below its own eyes, or all at one row.",
)
@click.option(
    "--mask-first/--align-first",
    default=Protocol.mask_first,
    help="Align the masked photo, or mask the aligned face.",
)
@click.option(
    "--fixed-masks/--fresh-masks",
    default=Protocol.fixed_masks,
    help="One mask for each face, or a new one in each epoch.",
)
@click.option(
    "--parallel",
    type=click.IntRange(1),
    default=1,
    help="Models to train at once, each in one process. Small batches leave a GPU room for many.",
)
@shared.shared_options
def command(images: Path, out: Path, **values: Any) -> None:
    """Compare attention modules and crops, training and testing with and without masks.

    The full study trains 78 models, and writes its tables to OUT/study.md after each. Run the same
    command again to resume, or with other parts, crops or seeds to add them.
    """
    study, protocol = options.build(StudySettings, values), options.build(Protocol, values)
    settings, data = shared.read_settings(values)

    from maskgen.recognition.study.sweep import run_study

    names = "lfw", "cache", "overwrite", "device", "jobs", "parallel"
    extras = {name: values[name] for name in names}
    with options.resumable(), options.progress_bar() as progress:
        studied = run_study(
            images, out, study, settings, data, protocol, progress=progress, **extras
        )
    if shared.is_first_process():
        click.echo(studied.markdown)
        click.echo(f"Tables: {click.format_filename(out / 'study.md')}")
        shared.account(studied.crops, out)
