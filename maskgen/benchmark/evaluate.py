"""Embed a benchmark's images and score its pairs."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.audit.catalogue import Catalogue
from maskgen.benchmark.audit.plan import Audit
from maskgen.benchmark.audit.vectors import Embedded, Vectors
from maskgen.benchmark.datasets import locate
from maskgen.benchmark.datasets.alignment import Located, arcface_points
from maskgen.benchmark.datasets.open import Benchmark, Placed, open_benchmark
from maskgen.benchmark.metrics import compute_metrics
from maskgen.benchmark.pairs import Pair
from maskgen.benchmark.protocol import SCENARIOS, output_stem
from maskgen.benchmark.results import Result
from maskgen.benchmark.settings import EvalSettings
from maskgen.errors import MaskgenError, some
from maskgen.jobs.progress import Progress, silent
from maskgen.models.crop import hide_below
from maskgen.models.embedder import Embedder, EmbedFunction
from maskgen.models.registry import REFERENCE, load_model

_DEFAULTS = EvalSettings()
_PAIRS_AT_ONCE = 2048


def evaluate_pairs(
    dataset: str | Path,
    model: str | Path | Embedder | EmbedFunction = REFERENCE,
    pairs: locate.PairLists = None,
    *,
    settings: EvalSettings = _DEFAULTS,
    baseline: str | Path | None = None,
    landmarks: str | Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """Score a model by 10-fold verification, on a folder with a pair list or on a `.bin`.

    Args:
        dataset: a build, a folder of images, or an insightface `.bin`.
        model: whatever `--model` takes, an `Embedder`, or any function from aligned faces,
            (N, 112, 112, 3) RGB `uint8`, to embeddings, (N, D).
        pairs: a pair list, or several to read as one. The default is the folder's own.
        settings: how faces reach the model, how embeddings are compared, and what is measured.
        baseline: the same pairs without masks, which adds the drop in accuracy, and the error
            rates at its thresholds.
        landmarks: a table of points to align the images by.
        progress: called with the count of images done.

    Returns:
        The accuracy, every pair's score, and what was run.

    >>> result = evaluate_pairs("mlfw", lambda faces: net(faces))  # doctest: +SKIP
    >>> result.accuracy, result.standard_error  # doctest: +SKIP
    """
    if not callable(model):
        model = load_model(model)
    if not isinstance(model, Embedder):
        model = Embedder(model, name=getattr(model, "__name__", type(model).__name__))
    benchmark = open_benchmark(dataset, pairs, landmarks, settings)
    clean = open_baseline(baseline, benchmark, pairs, settings) if baseline else None
    return evaluate(benchmark, [model], settings, clean, progress)[0]


def open_baseline(
    path: str | Path, masked: Benchmark, pairs: locate.PairLists, settings: EvalSettings
) -> Benchmark:
    """Open the unmasked form of a benchmark, under the given list, its own, or the masked one's."""
    path = Path(path)
    if masked.path.is_dir() and not masked.pair_lists:
        raise MaskgenError(f"--baseline needs a pair list: run make-pairs on {masked.path}")
    if path.is_dir():
        pairs = pairs or locate.find_pair_lists(path) or masked.pair_lists
    baseline = open_benchmark(path, pairs if path.is_dir() else None, settings=settings)
    _match(masked, baseline)  # before any model has run
    # One photo gets one alignment on both sides, or the drop would include a change of detector.
    shared = {
        name: five
        for name, five in masked.points.items()
        if name not in baseline.points
        and name in baseline.images
        and masked.photo(name).pixels.shape == baseline.photo(name).pixels.shape
    }
    return replace(baseline, points={**baseline.points, **shared})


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
    audit = Audit(benchmark, settings, baseline is not None)
    scored = _score(
        benchmark, models, settings, audit.images, lambda n: report("scoring", n, total, "")
    )
    # A build's labels are known. Its masks are chosen to mislead, so a weak model may defy them.
    known = all(
        p.scenario in SCENARIOS and p.scenario.startswith("same") == p.same for p in benchmark.pairs
    )
    if settings.labels == "check" and not known:
        _check_labels([result for result, _ in scored])
    if baseline is None:
        return [
            replace(result, groups=audit.groups, **audit.measure(seen, None)[0])
            for result, seen in scored
        ]
    first = len(benchmark.images)
    baseline = replace(baseline, pairs=[baseline.pairs[n] for n in _match(benchmark, baseline)])
    cleans = _score(
        baseline, models, settings, audit.images, lambda n: report("scoring", first + n, total, "")
    )
    unmasked = np.zeros(first, np.intp)  # each image's place among the baseline's
    unmasked[audit.images.sides] = baseline.sides
    results = []
    for (result, seen), (clean, bare) in zip(scored, cleans, strict=True):
        here, there = audit.measure(seen, replace(bare, rows=bare.rows[unmasked]))
        results.append(
            replace(result, groups=audit.groups, baseline=replace(clean, **there), **here)
        )
    return results


def _check_labels(results: Sequence[Result]) -> None:
    """Refuse labels that the most decided model contradicts, by more than chance would."""
    result = max(results, key=lambda result: abs(result.metrics.auc - 0.5))
    count, same = len(result.pairs), sum(pair.same for pair in result.pairs)
    chance = np.sqrt((count + 1) / (12 * same * (count - same)))  # the deviation of a random AUC
    if result.metrics.auc < 0.5 - max(0.1, 2.5 * chance):
        raise MaskgenError(
            f"the labels of {result.pair_list or result.dataset} look reversed: "
            f"{result.model.name} has an AUC of {result.metrics.auc:.2f}, where chance is 0.5. "
            "Give --labels reverse if 1 means two people, or --labels keep if they are right"
        )


@dataclass
class _Run:
    """One model's pass over one benchmark."""

    model: Embedder
    metric: str
    vectors: Vectors | None = None
    seconds: float = 0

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
                f"{model.name} gave a NaN, infinite or zero embedding for {some(names)}: "
                "check its weights and its preprocessing"
            )
        return (vectors / lengths[:, None] if self.metric == "cosine" else vectors).astype("f4")

    def compare(self, rows: NDArray[np.intp]) -> Vectors:
        """Score each row's two images."""
        assert self.vectors is not None
        scores = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            first, second = self.vectors[rows[part].T]
            if self.metric == "cosine":
                scores[part] = np.einsum("ij,ij->i", first, second)
            else:
                scores[part] = -np.linalg.norm(first - second, axis=1)
        return scores


def _score(
    benchmark: Benchmark,
    models: Sequence[Embedder],
    settings: EvalSettings,
    images: Catalogue,
    report: Callable[[int], None],
) -> list[tuple[Result, Embedded]]:
    placed: dict[str, Placed] = {}
    runs = [_Run(model, settings.metric or model.metric) for model in models]
    faces, filled = ((name, face) for name, _, face in benchmark.distinct_faces(placed)), 0
    report(0)
    for batch in _read_ahead(faces, settings.batch_size):
        for run in runs:
            vectors = run.embed(batch, settings)
            if run.vectors is None:
                run.vectors = np.empty((len(benchmark.images), vectors.shape[1]), np.float32)
            run.vectors[filled : filled + len(batch)] = vectors
        filled += len(batch)
        report(len(placed))
    report(len(placed))
    faceless = benchmark.faceless(placed)
    each = np.array([at.row for at in placed.values()])
    pairs, rows = benchmark.pairs, each[benchmark.sides]
    scored = []
    for run in runs:
        assert run.vectors is not None
        result = Result(
            dataset=benchmark.path,
            pair_list=benchmark.pair_list,
            model=run.model,
            metric=run.metric,
            settings=settings,
            pairs=pairs,
            scores=(scores := run.compare(rows)),
            metrics=compute_metrics(scores, benchmark.same, benchmark.folds),
            alignment=dict(Counter(at.how for at in placed.values())),
            cut_at_centre=faceless,
            self_pairs=[pairs[n] for n in np.flatnonzero(rows[:, 0] == rows[:, 1])],
            model_seconds=run.seconds,
            images=list(placed),
            embeddings=run.vectors[each],
            people=images.person[images.sides],
            people_known=images.names is not None,
        )
        # The first image of each picture stands for it, so that one copy of the vectors is kept.
        firsts = np.unique(each, return_index=True)[1]
        scored.append((result, Embedded(result.embeddings, firsts[each], run.metric)))
    return scored


def _read_ahead(faces: Iterator[tuple[str, Located]], size: int) -> Iterator[dict[str, Located]]:
    """Yield batches, decoding and searching the next one while the models have this one."""
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(lambda: dict(islice(faces, size)))
        while batch := ahead.result():
            ahead = reader.submit(lambda: dict(islice(faces, size)))
            yield batch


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
    for row, other in zip(ours, theirs, strict=True):
        a, b = masked.pairs[row], clean.pairs[other]
        if (a.same, a.fold) != (b.same, b.fold) or (named and not _same_photos(a, b)):
            raise MaskgenError(
                f"the baseline {clean.path} has other pairs than {masked.path} ({b.first} and "
                f"{b.second}, for {a.first} and {a.second}): build both from one pair list"
            )
        order[row] = other
    return order


def _same_photos(a: Pair, b: Pair) -> bool:
    """Compare names, of which one may have the appearance number that building adds."""
    stems = [(output_stem(x), output_stem(y)) for x, y in zip(a[:2], b[:2], strict=True)]
    return all(x in (y, y.rpartition("_")[0]) or y == x.rpartition("_")[0] for x, y in stems)
