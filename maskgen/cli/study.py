"""maskgen study"""

from pathlib import Path
from typing import Any

import click

from maskgen.cli import options
from maskgen.cli import training_options as shared
from maskgen.recognition.settings import PARTS, StudySettings


@click.command("study")
@click.option(
    "--part",
    "parts",
    type=click.Choice(PARTS),
    multiple=True,
    default=StudySettings.parts,
    help="Repeatable. plain compares the attention modules with no masks drawn.",
)
@click.option(
    "--crops",
    default=",".join(f"{crop:g}" for crop in StudySettings.crops),
    callback=shared.numbers(float),
    metavar="P,P,...",
    help="The sweep, in eye distances below the eyes. Uncut is always added.",
)
@shared.shared_options
def command(images: Path, out: Path, **values: Any) -> None:
    """Compare attention modules and crops, training and testing with and without masks.

    The full study trains 68 models, and writes its tables to OUT/study.md after each. Run the same
    command again to resume, or with other parts or crops to add them.
    """
    study = options.build(StudySettings, values)
    settings, data = shared.read_settings(values)

    from maskgen.recognition.study.sweep import run_study

    extras = {name: values[name] for name in ("cache", "overwrite", "device", "jobs")}
    with options.resumable(), options.progress_bar() as progress:
        studied = run_study(images, out, study, settings, data, progress=progress, **extras)
    if shared.is_first_process():
        click.echo(studied.markdown)
        click.echo(f"Tables: {click.format_filename(out / 'study.md')}")
        shared.account(studied.crops, out)
