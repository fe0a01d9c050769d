"""`maskgen eval-pairs`."""

import json
from pathlib import Path
from typing import Any

import click

from maskgen.benchmark.settings import LABELS, EvalSettings
from maskgen.cli import options
from maskgen.errors import SettingsError
from maskgen.models.preprocessing import Preprocessing
from maskgen.settings import METRICS

_NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError as error:
        raise click.BadParameter("give one number, or three with commas between") from error


@click.command()
@click.argument("dataset", type=options.EXISTING)
@options.pair_list
@click.option(
    "--model",
    "specs",
    multiple=True,
    metavar="NAME|FILE|RUN",
    help="reference (the small bundled CBAM-ResNet50), dlib, facenet, facenet-casia-webface, "
    "an ONNX, .pt2, OpenVINO or IResNet file, a model from train, or "
    "hf:OWNER/REPO/FILE[@REVISION]. Repeat it to compare models.  [default: reference]",
)
@click.option("--flip", is_flag=True, help="Average each embedding with its mirror image's.")
@click.option(
    "--crop", type=float, metavar="P", help="Hide all below P eye distances under the eyes."
)
@click.option(
    "--baseline",
    type=options.EXISTING,
    help="The same pairs unmasked: adds the drop, and the error rates at its thresholds.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="FIELD|FILE",
    help="Break the results down by a field of the manifest, a column of the pair list, or a "
    "table of people and groups. It may be repeated.",
)
@click.option("--all-pairs", is_flag=True, help="Also compare every image with every other.")
@click.option("--identify", is_flag=True, help="Also search a bare gallery for the masked images.")
@options.person
@click.option("--json", "json_path", type=_NEW_FILE, help="Also write the results as JSON.")
@click.option("--report", type=_NEW_FILE, help="Also write an HTML page with charts and errors.")
@click.option("--scores", type=_NEW_FILE, help="Also write each pair's scores as CSV.")
@click.option("--embeddings", type=_NEW_FILE, help="Also write each image's embeddings as .npz.")
@options.landmarks
@options.aligned
@options.whole
@click.option(
    "--labels",
    type=click.Choice(LABELS),
    default=EvalSettings.labels,
    help="check refuses labels that look reversed; keep and reverse settle the doubt.",
)
@options.device
@options.mixed_precision(False)
@options.batch_size("batch_size", EvalSettings.batch_size, "Faces in one call of a model.")
@click.option(
    "--metric",
    type=click.Choice(METRICS),
    help="Compare embeddings by this, and not by each model's own metric.",
)
@click.option(
    "--mean",
    callback=_numbers,
    metavar="M[,M,M]",
    help="Subtract this from the pixels, which run from 0 to 255.",
)
@click.option(
    "--std", callback=_numbers, metavar="S[,S,S]", help="Divide the pixels by this, after --mean."
)
@click.option("--channels", type=click.Choice(("rgb", "bgr")), help="The input's channel order.")
@click.option(
    "--input-size", "size", type=int, help="The input's side, where a model leaves it open."
)
@options.overwrite
def command(
    dataset: Path,
    pairs: tuple[Path, ...],
    specs: tuple[str, ...],
    baseline: Path | None,
    json_path: Path | None,
    report: Path | None,
    scores: Path | None,
    embeddings: Path | None,
    landmarks: Path | None,
    device: str,
    **values: Any,
) -> None:
    """Score and audit models by 10-fold verification.

    DATASET is the output of build-mlfw, the published MLFW, an insightface .bin, or any folder of
    images with a pair list. --mean, --std, --channels and --input-size change the preprocessing
    of every model but dlib's and maskgen's own.
    """
    from maskgen.benchmark.datasets.open import open_benchmark
    from maskgen.benchmark.evaluate import evaluate, open_baseline
    from maskgen.benchmark.report.data import holds_scores_of, write_embeddings, write_scores
    from maskgen.benchmark.report.tables import format_results
    from maskgen.benchmark.results import to_json
    from maskgen.files import check_output, write_bytes
    from maskgen.models.registry import load_models, model_file

    outputs = list(filter(None, (json_path, report, scores, embeddings)))
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise SettingsError("--json, --report, --scores and --embeddings need different names")
    settings = options.build(EvalSettings, values)
    preprocessing = options.build(Preprocessing, values)
    benchmark = open_benchmark(dataset, pairs, landmarks, settings)
    clean = open_baseline(baseline, benchmark, pairs, settings) if baseline else None
    inputs = [landmarks, *map(Path, settings.by), *map(model_file, specs)]
    for opened in filter(None, (benchmark, clean)):
        inputs += opened.files()
    for output in outputs:
        own = output == scores and output.is_file() and holds_scores_of(output, benchmark.pairs)
        check_output(output, "eval-pairs", own or values["overwrite"], filter(None, inputs))
    models = load_models(specs, device, preprocessing, values["mixed_precision"])
    with options.progress_bar() as progress:
        results = evaluate(benchmark, models, settings, clean, progress)
    click.echo(click.format_filename(format_results(results)))
    if json_path:
        write_bytes(json_path, json.dumps(to_json(results), indent=2).encode() + b"\n")
    if scores:
        write_scores(scores, results)
    if embeddings:
        write_embeddings(embeddings, results)
    if report:
        from maskgen.benchmark.report.page import write_report

        write_report(report, benchmark, results)
