"""maskgen apply"""

import logging
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from maskgen.cli import options
from maskgen.dataset.settings import FORMATS, LABEL_MAPS, NO_FACE, SAME_MASK, ApplySettings
from maskgen.jobs.settings import Execution
from maskgen.settings import CLASSES, FACES, FindSettings, MaskSettings

if TYPE_CHECKING:
    from maskgen.jobs.job import Summary

_SHEET = "contact_sheet.png"
_NOTES = {
    "unmasked": "carried through with no mask drawn",
    "already_masked": "faces wear a mask already, and got no second one: --remask draws it",
    "no_face": "with no face",
    "not_aligned": "of those are not aligned crops: leave out --aligned",
    "no_subject": "of those show a bystander, but their subject could not be fitted",
    "copied": "of those carried through unmasked",
    "unreadable": "unreadable",
    "outputs_kept": "of those keep their earlier output, and will be tried again",
    "guessed": "masked at the centre, because no face was found",
    "with_others": "showed other faces too: --faces all masks everyone",
    "renamed": "renamed with ~2 or the like, because another input has the same name",
    "searched": "searched afresh, because --landmarks had no face for these very photos",
    "rejected": "entries of --landmarks left out, because no face lies there",
    "resumed": "done in an earlier run",
    "kept": "unchanged since an earlier run",
    "removed": "files of an earlier run removed, because the inputs no longer give them",
    "renumbered": "class labels numbered anew, as RecordIO cannot hold them: see identities.json",
    "side_files": "side files copied as they are",
    "containers": "passed over: archives among the photos, which are read only as inputs",
    "other_files": "passed over: not photos, or not side files of a harmless kind",
    "hidden_folders": "passed over: hidden or label folders",
    "output_folders": "passed over: maskgen's own output folders",
}


def _parse_shard(context: click.Context, _: Any, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise click.BadParameter("write it as I/N, such as 3/16")
    return int(match[1]), int(match[2])


@click.command("apply")
@click.argument("inputs", nargs=-1, type=options.EXISTING, metavar="[INPUT]...")
@options.out("The folder for the masked photos and their manifest.", "masked", folder=True)
@options.mask_options()
@click.option("--variants", type=int, show_default="1", help="Masked copies of each photo.")
@options.mask_probability("probability", ApplySettings.probability)
@click.option(
    "--same-mask",
    type=click.Choice(SAME_MASK),
    default=ApplySettings.same_mask,
    help="folder: the frames of a clip, or the photos of a person, get one mask, worn in one way.",
)
@click.option("--remask", is_flag=True, help="Also draw on faces that wear a mask already.")
@click.option(
    "--faces",
    type=click.Choice(FACES),
    default=FindSettings.faces,
    help="Mask the subject of each photo, or everyone.",
)
@options.detector
@options.aligned
@click.option(
    "--no-face",
    type=click.Choice(NO_FACE),
    default=ApplySettings.no_face,
    help="What to write where no face is found. It is always recorded.",
)
@options.landmarks
@click.option("--labels", is_flag=True, help="Also write COCO files and label maps.")
@click.option(
    "--label-map",
    type=click.Choice(LABEL_MAPS),
    show_default="fabric",
    help="What the label maps mark. changed: every changed pixel, straps and shadow too.",
)
@click.option(
    "--holdout", default=ApplySettings.holdout, help="With labels, the share kept for validation."
)
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    show_default="a container's own, else folder",
    help="How to store the output. yolo is a detection set, with COCO files too.",
)
@options.zip_encoding
@options.seed
@options.jobs
@options.overwrite
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--shard", metavar="I/N", callback=_parse_shard, help="Do one share of a job array.")
def command(
    inputs: tuple[Path, ...], out: Path, variants: int | None, landmarks: Path | None, **values: Any
) -> None:
    """Mask photos, folders, archives, WebDataset shards or a RecordIO file.

    Every input gets a row in OUT/manifest.jsonl. Run the same command again to resume. With no
    input, it draws each template on a sample portrait.
    """
    started = time.perf_counter()
    mask, find = options.build(MaskSettings, values), options.build(FindSettings, values)
    execution = options.build(Execution, values)
    # Dask would log a traceback before our one line on a lost scheduler.
    logging.getLogger("distributed.client").addFilter(lambda record: not record.exc_info)

    from maskgen.dataset.apply import mask_dataset
    from maskgen.files import check_output
    from maskgen.images import sample_portrait
    from maskgen.templates import find_templates

    if not inputs:
        check_output(out / _SHEET, "apply", values["overwrite"])
        click.echo("No input given: using scikit-image's sample portrait (NASA, public domain).")
    if variants is None:
        variants = ApplySettings.variants if inputs else len(find_templates(mask.templates))
    settings = options.build(ApplySettings, values, mask=mask, find=find, variants=variants)
    with options.resumable(), options.progress_bar() as progress:
        summary = mask_dataset(
            inputs or sample_portrait(),
            out,
            settings,
            landmarks=landmarks,
            overwrite=values["overwrite"],
            execution=execution,
            progress=progress,
        )
    _print_summary(summary, out, time.perf_counter() - started)
    counts = summary.counts
    if not inputs and summary.manifest and counts["masked"] and not settings.format:
        from maskgen.dataset.sheet import write_run_sheet

        write_run_sheet(summary.manifest, out / _SHEET)
        click.echo(f"Contact sheet: {click.format_filename(out / _SHEET)}")
    did_nothing = counts["no_face"] and not counts["masked"] + counts["unmasked"] + counts["copied"]
    if counts["unreadable"] or did_nothing:
        raise SystemExit(1)


def _print_summary(summary: "Summary", out: Path, seconds: float) -> None:
    counts, where = summary.counts, click.format_filename(out)
    total = sum(counts[status] for status in ("masked", "unmasked", "no_face", "unreadable"))
    click.echo(f"Masked {counts['masked']:,} of {total:,} in {seconds:.1f} s, into {where}")
    for name, note in _NOTES.items():
        if counts[name]:
            click.echo(f"  {counts[name]:,} {note}")
        if name == "unreadable":
            options.print_problems(summary.problems)
    if counts["train"] + counts["val"]:
        classes = ", ".join(f"{counts[f'class_{name}']:,} {name}" for name in CLASSES)
        click.echo(f"Labels: {classes}; {counts['ignored']:,} ignore regions")
        click.echo(f"Split: {counts['train']:,} images to train on, {counts['val']:,} to validate")
    if summary.manifest:
        click.echo(f"Manifest: {click.format_filename(out / summary.manifest.name)}")
    elif summary.missing:
        shares = ", ".join(map(str, summary.missing[:20])) + ", ..." * (len(summary.missing) > 20)
        click.echo(
            f"This share is done, but there is no new manifest yet. Missing shares: {shares}. They "
            "are still to finish, or must run again because their inputs changed. The last one "
            "combines them all, and so does a run without --shard."
        )
    else:
        click.echo("Every share is done. One that is still running combines them all.")
