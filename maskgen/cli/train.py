"""maskgen train"""

from pathlib import Path
from typing import Any

import click

from maskgen.cli import options
from maskgen.cli import training_options as shared
from maskgen.models.cbam.architecture import ATTENTIONS, Architecture
from maskgen.recognition.settings import HEADS, TrainSettings


def _parse_crop(context: click.Context, _: Any, text: str) -> float | None:
    try:
        return None if text.lower() in ("none", "uncut") else float(text)
    except ValueError:
        raise click.BadParameter("give a number such as 0.9, or none") from None


@click.command("train")
@click.option(
    "--attention",
    type=click.Choice(ATTENTIONS),
    default=Architecture.attention,
    help="cbam or se in every block, bam between the stages, or none.",
)
@click.option(
    "--crop",
    default=str(Architecture.crop),
    callback=_parse_crop,
    metavar="P|none",
    help="Cut the face P eye distances below the eyes.",
)
@click.option(
    "--trim",
    default=",".join(map(str, Architecture.trim)),
    callback=shared.numbers(int),
    metavar="TOP,SIDES",
    help="Also cut these pixels from the 112×112 face.",
)
@click.option(
    "--head",
    type=click.Choice(HEADS),
    default=TrainSettings.head,
    help="The classifier and its loss.",
)
@click.option("--teacher", metavar="MODEL", help="Learn this model's embeddings, with no labels.")
@click.option(
    "--inner-maps", default=0.0, help="Weight of a loss on the teacher's inner maps, such as 3."
)
@click.option("--blend", default=0.0, help="Share of faces to morph into new ones, for a teacher.")
@click.option(
    "--pairwise", default=0.0, help="Weight of a loss that keeps faces apart as the teacher does."
)
@click.option("--both-looks", is_flag=True, help="Draw half of the masks in the other look.")
@options.mask_probability("mask_probability", TrainSettings.mask_probability)
@click.option(
    "--tie",
    default=TrainSettings.tie,
    help="Weight of a loss that pulls two maskings of one face together.",
)
@click.option("--onnx", is_flag=True, help="Also write model.onnx.")
@click.option("--compact", is_flag=True, help="Also write compact.safetensors, in 8 bits.")
@shared.shared_options
def command(images: Path, out: Path, **values: Any) -> None:
    """Train a CBAM-ResNet50 or a variant, drawing masks on the fly.

    IMAGES is a folder with one folder per person, an archive, a folder of WebDataset shards or a
    RecordIO file. Run the same command again to resume. For several GPUs, start it as
    `torchrun --nproc-per-node N -m maskgen train ...`.
    """
    settings, data = shared.read_settings(values)

    from maskgen.recognition.training.train import train

    extras = {
        name: values[name] for name in ("cache", "onnx", "compact", "overwrite", "device", "jobs")
    }
    with options.resumable(), options.progress_bar() as progress:
        trained = train(images, out, settings, data, progress=progress, **extras)
    if not shared.is_first_process():
        return
    history = trained.history
    click.echo(f"Trained for {history.steps:,} steps in {history.seconds / 60:.1f} minutes")
    for row in history.held_out[-1:]:
        scores = ", ".join(f"{row[name]:.2f} {name}" for name in ("clean", "masked") if name in row)
        click.echo(f"On {row['images']:,} held-out faces, {history.measure}: {scores}")
    written = {
        "model.safetensors": True,
        "compact.safetensors": values["compact"],
        "model.onnx": values["onnx"],
    }
    for name in filter(written.get, written):
        click.echo(f"Model: {click.format_filename(out / name)}")
    shared.account(trained.crops, out)
