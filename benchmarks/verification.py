"""Print the accuracy tables of docs/benchmark.md, and an audit of each protocol, as Markdown.

It builds LFW under each protocol, and scores those and the published MLFW with one ONNX model.
"""

import ast
import hashlib
import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from peer import parser, row

from maskgen import build_mlfw, evaluate_pairs
from maskgen.benchmark.datasets.open import open_benchmark
from maskgen.benchmark.protocol import SCENARIOS
from maskgen.benchmark.report.tables import interval, percent
from maskgen.benchmark.results import Result
from maskgen.benchmark.settings import BuildSettings, EvalSettings
from maskgen.models.embedder import Embedder
from maskgen.recognition import load_model

CROP = 0.3


def cached(path: Path, cache: Path | None) -> Embedder:
    """Load a model that embeds no face twice: the three builds share most of their images."""
    model, weights = load_model(path), hashlib.sha256(path.read_bytes()).digest()
    store = sqlite3.connect(cache or ":memory:")
    store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

    def look_up(key: bytes) -> tuple[bytes] | None:
        return store.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()

    def embed(faces: np.ndarray) -> np.ndarray:
        keys = [hashlib.sha256(weights + face.tobytes()).digest() for face in faces]
        if new := [index for index, key in enumerate(keys) if not look_up(key)]:
            rows = [(keys[i], v.tobytes()) for i, v in zip(new, model(faces[new]), strict=True)]
            with store:
                store.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
        return np.array([np.frombuffer(look_up(key)[0], np.float32) for key in keys])

    return replace(model, embed=embed)


def insightface_accuracy(source: Path, result: Result) -> float:
    """Run insightface's own evaluator on the same embeddings, without its mxnet imports."""
    from sklearn.model_selection import KFold

    tree = ast.parse(source.read_text())
    wanted = ("LFold", "calculate_roc", "calculate_accuracy")
    tree.body = [node for node in tree.body if getattr(node, "name", None) in wanted]
    theirs = {"np": np, "KFold": KFold}
    exec(compile(tree, source, "exec"), theirs)
    benchmark = open_benchmark(result.dataset, result.pair_list)
    sides = []
    for side in (0, 1):
        faces = np.stack([benchmark.locate(pair[side]).framed() for pair in benchmark.pairs])
        vectors = result.model(faces)
        sides.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return 100 * theirs["calculate_roc"](np.arange(0, 4, 0.01), *sides, benchmark.same)[2].mean()


def drop(result: Result, baseline: Result) -> str:
    found = replace(result, baseline=baseline).drop
    return "{:.2f} ({:.2f} to {:.2f})".format(found["drop"], *found["drop_interval"])


def table(*header: str) -> None:
    print()
    row(*header)
    print("|---" * len(header) + "|")


def audit(scratch: Path, data: Path, model: Embedder) -> None:
    """Print the error rates of each protocol at the thresholds of the clean build."""
    results = {}
    for protocol in ("probe", "both", "paper"):
        out, settings = scratch / protocol, EvalSettings(all_pairs=True, identify=True)
        build_mlfw(data / "lfw/images", out, data / "lfw/pairs.txt", BuildSettings(protocol))
        results[protocol] = evaluate_pairs(
            out, model, settings=settings, baseline=scratch / "clean"
        )
    table("Protocol", "FMR at the clean 1%", "FNMR at it", "FNMR at 1 in a million", "Rank 1")
    for name, result in results.items():
        listed, every = result.at_clean_threshold[0], result.all_pairs["at_fmr"][:5][-1]
        figures = (
            (listed, "fmr"),
            (listed, "fnmr"),
            (every, "fnmr"),
            (result.identification, "rank_1"),
        )
        row(f"`{name}`", *(f"{percent(f[key])} ({interval(f, key)})" for f, key in figures))


def main() -> None:
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--mlfw", type=Path, help="all 12,000 images; else 1,000 pairs are used")
    arguments.add_argument("--insightface", type=Path, help="its eval/verification.py, to compare")
    arguments.add_argument("--cache", type=Path, help="a file that keeps embeddings between runs")
    options = arguments.parse_args()
    data = options.data
    model = cached(data / "models/w600k_mbf_int8.onnx", options.cache)
    pairs = data / "mlfw" / ("pairs.txt" if options.mlfw else "pairs_1000.txt")
    published = evaluate_pairs(options.mlfw or data / "mlfw", model, pairs)

    with tempfile.TemporaryDirectory() as scratch:
        lfw = {}
        for protocol in ("clean", "random", "paper"):
            out = Path(scratch, protocol)
            build_mlfw(data / "lfw/images", out, data / "lfw/pairs.txt", BuildSettings(protocol))
            lfw[protocol] = evaluate_pairs(out, model)
        audit(Path(scratch), data, model)
        sets = {f"LFW, `{name}`": result for name, result in lfw.items()}
        sets[f"Published MLFW, {len(published.pairs):,} pairs"] = published
        table("Set", "Accuracy", "Std", "EER", "TAR at FAR 1%", "insightface's evaluator")
        for name, result in sets.items():
            source, metrics = options.insightface, result.metrics
            figures = (result.accuracy, result.std, metrics.eer, metrics.tar_at_far[0.01])
            theirs = f"{insightface_accuracy(source, result):.2f}" if source else "not run"
            row(name, *(f"{figure:.2f}" for figure in figures), theirs)

    table("Scenario", *(f"`{name}`" for name in lfw))
    scenarios = [result.scenarios for result in lfw.values()]
    for name in SCENARIOS:
        cells = (
            f"{s[name]['accuracy']:.2f} ({s[name]['pairs']:,})" if name in s else ""
            for s in scenarios
        )
        row(f"`{name}`", *cells)

    table("Comparison", "Drop in points (95% interval)")
    for easy, hard in (("clean", "random"), ("clean", "paper"), ("random", "paper")):
        row(f"`{easy}` to `{hard}`", drop(lfw[hard], lfw[easy]))

    cropped = evaluate_pairs(published.dataset, model, pairs, settings=EvalSettings(crop=CROP))
    table("Published MLFW", f"With `--crop {CROP}`", "Gain in points (95% interval)")
    row(f"{published.accuracy:.2f}", f"{cropped.accuracy:.2f}", drop(published, cropped))


if __name__ == "__main__":
    main()
