"""Options, progress bars and summaries that `train` and `study` share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from maskgen.cli import options
from maskgen.errors import SettingsError, require
from maskgen.recognition.settings import (
    OPTIMIZERS,
    SCHEDULES,
    Architecture,
    DataSettings,
    TrainSettings,
)
from maskgen.settings import MaskSettings

if TYPE_CHECKING:
    from maskgen.recognition.training.crops import Crops

_NOTES = {
    "no_face": "left out, with no face",
    "excluded": "left out by --exclude",
    "no_person": "aligned, but of no known person: only a teacher can use them",
    "not_stored": "searched afresh, because --landmarks has no face for them",
    "unreadable": "unreadable",
}


def numbers(kind: type) -> Any:
    """Return a click callback that reads numbers with commas between them."""

    def parse(context: click.Context, _: Any, text: str) -> tuple[Any, ...]:
        try:
            return tuple(kind(word) for word in text.split(","))
        except ValueError:
            raise click.BadParameter("give numbers with commas between them") from None

    return parse


_FRAMING = (options.detector, options.aligned, options.whole)
_SHARED = (
    click.argument("images", type=options.EXISTING),
    options.out("The run's folder.", folder=True),
    *_FRAMING,
    options.landmarks,
    options.person,
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave these files out."),
    options.zip_encoding,
    click.option("--holdout", default=TrainSettings.holdout, help="Share of photos to test on."),
    click.option(
        "--init",
        metavar="imagenet|reference|FILE",
        show_default="random",
        help="First weights. A checkpoint also sets the sizes that you leave out.",
    ),
    click.option("--width", default=Architecture.width, help="Channels of the first stage."),
    click.option(
        "--depths",
        default=",".join(map(str, Architecture.depths)),
        callback=numbers(int),
        help="Blocks in each stage.",
    ),
    click.option("--resample", default=0, help="Resize the cut face to this width; 0 leaves it."),
    click.option("--flatten/--no-flatten", help="Embed each cell of the last maps, not the mean."),
    click.option(
        "--embedding",
        default=Architecture.embedding,
        help="Length of an embedding. A teacher sets its own.",
    ),
    click.option("--epochs", default=TrainSettings.epochs, help="Passes over the faces."),
    click.option("--minutes", type=float, help="Speed up the schedule to end within this time."),
    options.batch_size("batch", TrainSettings.batch, "Faces in a step, over all GPUs."),
    click.option(
        "--optimizer",
        type=click.Choice(OPTIMIZERS),
        default=TrainSettings.optimizer,
        help="The rule that updates the weights.",
    ),
    click.option(
        "--lr",
        "--rate",
        "rate",
        type=float,
        show_default="sgd 0.1, adamw 0.001, muon 0.01",
        help="Learning rate.",
    ),
    click.option("--momentum", default=TrainSettings.momentum, help="The optimiser's momentum."),
    click.option(
        "--weight-decay",
        default=TrainSettings.weight_decay,
        help="How strongly the weights are pulled toward 0.",
    ),
    click.option(
        "--schedule",
        type=click.Choice(SCHEDULES),
        default=TrainSettings.schedule,
        help="step: a tenth after each quarter of the run. cosine: warm up, then decay.",
    ),
    click.option(
        "--mirror/--no-mirror", default=TrainSettings.mirror, help="Mirror half the faces."
    ),
    click.option("--distort", is_flag=True, help="Vary framing, light and sharpness a little."),
    options.mixed_precision(TrainSettings.mixed_precision),
    options.mask_options(),
    options.seed,
    click.option(
        "--cache",
        type=click.Path(file_okay=False, path_type=Path),
        show_default="OUT/.maskgen",
        help="Keep the aligned crops here, for other runs too.",
    ),
    options.device,
    options.jobs,
    options.overwrite,
)


def _apply(decorators: tuple[Any, ...], command: options.Command) -> options.Command:
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def framing_options(command: options.Command) -> options.Command:
    """Add the options that say where the face is."""
    return _apply(_FRAMING, command)


def shared_options(command: options.Command) -> options.Command:
    """Add the options for the data, the network's size, the optimiser and the masks."""
    return _apply(_SHARED, command)


def framing(values: dict[str, Any]) -> str:
    """Return the framing that `framing_options` chose."""
    if values["aligned"] and values["whole"]:
        raise SettingsError("give --aligned or --whole, not both")
    return "aligned" if values["aligned"] else "whole" if values["whole"] else values["detector"]


def _size_of_start(init: str | None) -> dict[str, Any]:
    """Return the sizes of a checkpoint given to `--init`, for the options that were left out."""
    if init in (None, "imagenet"):
        return {}
    require("safetensors", extra="torch")
    from maskgen.models.cbam.checkpoint_file import find, is_foreign, read

    if is_foreign(path := find(str(init))):
        return {}
    start, source = read(path, "np").architecture, click.get_current_context().get_parameter_source
    names = "width", "depths", "embedding", "trim", "resample", "flatten"
    left_out = None, ParameterSource.DEFAULT
    return {name: getattr(start, name) for name in names if source(name) in left_out}


def read_settings(values: dict[str, Any]) -> tuple[TrainSettings, DataSettings]:
    """Build the settings, and only then check for torch, which is slow to load."""
    parts = {"architecture": options.build(Architecture, values | _size_of_start(values["init"]))}
    settings = options.build(
        TrainSettings, values, **parts, mask=options.build(MaskSettings, values)
    )
    data = options.build(DataSettings, values, framing=framing(values))
    for module in "torch", "safetensors", "matplotlib":
        require(module, extra="torch")
    return settings, data


def is_first_process() -> bool:
    """Tell whether this process is the one that prints, under torchrun."""
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


def account(crops: "Crops", out: Path) -> None:
    """Say what became of every input, and exit with status 1 if one was unreadable."""
    counts = crops.counts
    total = sum(counts[status] for status in ("aligned", "no_face", "excluded", "unreadable"))
    click.echo(f"Aligned {counts['aligned']:,} of {total:,} images; people: {len(crops.people):,}")
    for name, note in _NOTES.items():
        if counts[name]:
            click.echo(f"  {counts[name]:,} {note}")
    options.print_problems(crops.problems)
    click.echo(f"Manifest: {click.format_filename(out / 'manifest.jsonl')}")
    if counts["unreadable"]:
        raise SystemExit(1)
