"""Embed a benchmark's images and score its pairs."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark import locate
from maskgen.benchmark.datasets import Benchmark, Located, arcface_points, open_benchmark
from maskgen.benchmark.metrics import compute_metrics
from maskgen.benchmark.pairs import Pair
from maskgen.benchmark.protocol import output_stem
from maskgen.benchmark.results import Result
from maskgen.benchmark.settings import EvalSettings
from maskgen.errors import MaskgenError
from maskgen.jobs.progress import Progress, silent
from maskgen.models.crop import hide_below
from maskgen.models.embedder import Embedder, EmbedFunction

Vectors = NDArray[np.float32]

_DEFAULTS = EvalSettings()
_PAIRS_AT_ONCE = 2048


def evaluate_pairs(
    dataset: str | Path,
    model: Embedder | EmbedFunction,
    pairs: str | Path | None = None,
    *,
    settings: EvalSettings = _DEFAULTS,
    baseline: str | Path | None = None,
    landmarks: str | Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """Score a model by 10-fold verification, on a folder with a pair list or on a `.bin`.

    `model` comes from `maskgen.recognition.load_model`, or is any function from aligned faces,
    (N, 112, 112, 3) RGB `uint8`, to embeddings, (N, D). `baseline` is the same pairs without
    masks, and adds the drop in accuracy.

    >>> result = evaluate_pairs("mlfw", lambda faces: net(faces))  # doctest: +SKIP
    >>> result.accuracy, result.standard_error  # doctest: +SKIP
    """
    if not callable(model):
        raise MaskgenError(f"{model!r} is not a model: pass maskgen.recognition.load_model(...)")
    if not isinstance(model, Embedder):
        model = Embedder(model, name=getattr(model, "__name__", type(model).__name__))
    benchmark = open_benchmark(dataset, pairs, landmarks, settings.aligned)
    clean = open_baseline(baseline, benchmark, pairs, settings) if baseline else None
    return evaluate(benchmark, [model], settings, clean, progress)[0]


def open_baseline(
    path: str | Path, masked: Benchmark, pairs: str | Path | None, settings: EvalSettings
) -> Benchmark:
    """Open the unmasked twin of a benchmark, under the given list, its own, or the twin's."""
    path = Path(path)
    if path.is_dir():
        pairs = pairs or locate.find_pair_list(path) or masked.pair_list
    baseline = open_benchmark(path, pairs if path.is_dir() else None, aligned=settings.aligned)
    _match(masked, baseline)  # before any model has run
    # One photo gets one alignment on both sides, or the drop would include a change of detector.
    shared = {
        name: five
        for name, five in masked.points.items()
        if name not in baseline.points
        and name in baseline.images
        and _sides(masked, name) == _sides(baseline, name)
    }
    return replace(baseline, points={**baseline.points, **shared})


def _sides(benchmark: Benchmark, name: str) -> tuple[int, ...]:
    return benchmark.photo(name).pixels.shape


def evaluate(
    benchmark: Benchmark,
    models: Sequence[Embedder],
    settings: EvalSettings = _DEFAULTS,
    baseline: Benchmark | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Score several models, reading and aligning each image once for all of them."""
    total = len(benchmark.images) + (len(baseline.images) if baseline else 0)
    report = progress or silent
    scored = _score(benchmark, models, settings, lambda done: report("scoring", done, total, ""))
    cleans: list[Result | None] = [None] * len(models)
    if baseline:
        order, first = _match(benchmark, baseline), len(benchmark.images)
        runs = _score(
            baseline, models, settings, lambda done: report("scoring", first + done, total, "")
        )
        cleans = [run.result(baseline, settings, order) for run in runs]
    return [
        run.result(benchmark, settings, baseline=clean)
        for run, clean in zip(scored, cleans, strict=True)
    ]


@dataclass
class _Run:
    """One model's pass over one benchmark."""

    model: Embedder
    metric: str
    vectors: Vectors | None = None
    seconds: float = 0
    scores: Vectors | None = None
    alignment: Counter[str] | None = None

    def embed(self, faces: dict[str, Located], settings: EvalSettings) -> Vectors:
        model = self.model
        batch = np.stack([face.framed(model.size, model.points) for face in faces.values()])
        if settings.crop is not None:
            points = arcface_points(model.size) if model.points is None else model.points
            batch = hide_below(batch, points[:2], settings.crop)
        views = [batch, batch[:, :, ::-1].copy()] if settings.flip else [batch]
        started = time.perf_counter()
        outputs = [model(view) for view in views]
        self.seconds += time.perf_counter() - started
        width = outputs[0].shape[-1:] if self.vectors is None else self.vectors.shape[1:]
        for output in outputs:
            if output.shape != (len(batch), *width) or output.ndim != 2 or not output.size:
                raise MaskgenError(
                    f"{model.name} gave shape {output.shape} for {len(batch)} faces: expected one "
                    "row for each face, always of one length"
                )
        vectors = np.mean(outputs, axis=0, dtype=np.float64)
        lengths = np.linalg.norm(vectors, axis=1)
        bad = ~np.isfinite(lengths) | ((lengths == 0) & (self.metric == "cosine"))
        if bad.any():
            names = [name for name, wrong in zip(faces, bad, strict=True) if wrong]
            raise MaskgenError(
                f"{model.name} gave a NaN, infinite or zero embedding for {locate.some(names)}: "
                "check its weights and its preprocessing"
            )
        return (vectors / lengths[:, None] if self.metric == "cosine" else vectors).astype("f4")

    def compare(self, rows: NDArray[np.intp]) -> None:
        """Score each row's two images, and let the embeddings go."""
        assert self.vectors is not None
        self.scores = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            first, second = self.vectors[rows[part].T]
            if self.metric == "cosine":
                self.scores[part] = np.einsum("ij,ij->i", first, second)
            else:
                self.scores[part] = -np.linalg.norm(first - second, axis=1)
        self.vectors = None

    def result(
        self,
        benchmark: Benchmark,
        settings: EvalSettings,
        order: list[int] | None = None,
        baseline: Result | None = None,
    ) -> Result:
        assert self.scores is not None and self.alignment is not None
        rows = np.arange(len(self.scores)) if order is None else np.array(order)
        scores = self.scores[rows]
        return Result(
            dataset=benchmark.path,
            pair_list=benchmark.pair_list,
            model=self.model,
            metric=self.metric,
            settings=settings,
            pairs=[benchmark.pairs[row] for row in rows],
            scores=scores,
            metrics=compute_metrics(scores, benchmark.same[rows], benchmark.folds[rows]),
            alignment=dict(self.alignment),
            model_seconds=self.seconds,
            baseline=baseline,
        )


def _score(
    benchmark: Benchmark,
    models: Sequence[Embedder],
    settings: EvalSettings,
    report: Callable[[int], None],
) -> list[_Run]:
    rows: dict[str, int] = {}
    alignment: Counter[str] = Counter()
    runs = [_Run(m, settings.metric or m.metric, alignment=alignment) for m in models]
    faces, filled = _distinct_faces(benchmark, rows, alignment), 0
    report(0)
    while batch := dict(islice(faces, settings.batch_size)):
        for run in runs:
            vectors = run.embed(batch, settings)
            if run.vectors is None:
                run.vectors = np.empty((len(benchmark.images), vectors.shape[1]), np.float32)
            run.vectors[filled : filled + len(batch)] = vectors
        filled += len(batch)
        report(len(rows))
    report(len(rows))
    if alignment["centre"] > len(rows) / 2:
        raise MaskgenError(
            f"MTCNN found no face in {alignment['centre']:,} of the {len(rows):,} images in "
            f"{benchmark.path}: give --aligned if they are crops, or else --landmarks"
        )
    indices = np.array([(rows[pair.first], rows[pair.second]) for pair in benchmark.pairs])
    for run in runs:
        run.compare(indices)
    return runs


def _distinct_faces(
    benchmark: Benchmark, rows: dict[str, int], alignment: Counter[str]
) -> Iterator[tuple[str, Located]]:
    """Yield each picture once, however many names it has, and note every name's row."""
    seen: dict[bytes, tuple[int, str]] = {}
    for name in benchmark.images:
        data, face = benchmark.read(name), None
        key = hashlib.sha256(data).digest() + np.array(benchmark.points.get(name, 0)).tobytes()
        if key not in seen:
            face = benchmark.locate(name, data)
            seen[key] = len(seen), face.how
        rows[name], how = seen[key]
        alignment[how] += 1
        if face:
            yield name, face


def _match(masked: Benchmark, clean: Benchmark) -> list[int]:
    """Return, for each pair of `masked`, the index of the same pair in `clean`."""
    if len(masked.pairs) != len(clean.pairs):
        raise MaskgenError(
            f"the baseline {clean.path} has {len(clean.pairs):,} pairs and {masked.path} has "
            f"{len(masked.pairs):,}: build both from one pair list"
        )
    ours, theirs = (np.lexsort((~b.same, b.folds)).tolist() for b in (masked, clean))
    named = masked.pair_list and clean.pair_list  # a .bin keeps no names
    order = [0] * len(ours)
    for row, twin in zip(ours, theirs, strict=True):
        a, b = masked.pairs[row], clean.pairs[twin]
        if (a.same, a.fold) != (b.same, b.fold) or (named and not _same_photos(a, b)):
            raise MaskgenError(
                f"the baseline {clean.path} has other pairs than {masked.path} ({b.first} and "
                f"{b.second}, for {a.first} and {a.second}): build both from one pair list"
            )
        order[row] = twin
    return order


def _same_photos(a: Pair, b: Pair) -> bool:
    """Compare names, of which one may have the appearance number that building adds."""
    stems = [(output_stem(x), output_stem(y)) for x, y in zip(a[:2], b[:2], strict=True)]
    return all(x in (y, y.rpartition("_")[0]) or y == x.rpartition("_")[0] for x, y in stems)
