"""The paper's Table 3: masked verification, as the pairs come from more and more people."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.datasets.locate import find_images, require_pair_lists
from maskgen.benchmark.metrics import check_folds, compute_metrics
from maskgen.benchmark.pairs import read_lists
from maskgen.errors import MaskgenError
from maskgen.jobs.manifest import MANIFEST, rows_with_offsets
from maskgen.models.embedder import EmbedFunction
from maskgen.recognition.training.crops import Crops

PAPER = {
    300: 96.8153, 400: 94.958, 500: 91.8644, 600: 91.0364, 700: 90.3981, 800: 89.4422,
    900: 88.1295, 1000: 87.1753, 3000: 82.8648,
}  # fmt: skip
DRAWS = 20
_BATCH = 256

Verified = dict[str, Any]
"""`rows`, as `by_people` gives them, and the count of pairs that were `left_out`."""


class PairList:
    """The pairs of a folder of photos. Making one checks the list, and that its photos exist."""

    def __init__(self, folder: Path) -> None:
        pairs = read_lists(require_pair_lists(folder, None)).pairs
        files = find_images(folder, (name for pair in pairs for name in pair[:2]), aligned=False)
        self.folder = folder
        self.names = [[files[n].relative_to(folder).as_posix() for n in pair[:2]] for pair in pairs]
        self.same = np.array([pair.same for pair in pairs])
        self.folds = np.array([pair.fold for pair in pairs])

    def places(self, crops: Crops) -> NDArray[np.intp]:
        """Return each pair's two crops, or -1 for a photo with none. Refuse a faulty list."""
        rows = (row for _, row in rows_with_offsets(crops.folder / MANIFEST))
        names = (row["source"] for row in rows if row["status"] == "aligned")
        place = {name: index for index, name in enumerate(names)}
        places = np.array([[place.get(name, -1) for name in pair] for pair in self.names])
        kept, people = (places >= 0).all(1), crops.records["person"][places]
        check_folds(self.same[kept], self.folds[kept])
        wrong = (people < 0).any(1) | ((people[:, 0] == people[:, 1]) != self.same)
        if (wrong := wrong & kept).any():
            raise MaskgenError(
                f"--lfw needs a folder per person, and in {self.folder} the folders of "
                f"{' and '.join(self.names[wrong.argmax()])} do not fit their pair's label"
            )
        return places

    def verify(self, embed: EmbedFunction, crops: Crops, seed: int) -> Verified:
        """Score the pairs by the cosine between the embeddings of their crops."""
        places = self.places(crops)
        kept = (places >= 0).all(1)
        used, sides = np.unique(places[kept], return_inverse=True)
        batches = np.split(used, range(_BATCH, len(used), _BATCH))
        vectors = np.concatenate([embed(np.stack(list(map(crops.pixels, b)))) for b in batches])
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        scores = vectors[sides.reshape(-1, 2)].prod(1).sum(1)
        rows = by_people(scores, crops.records["person"][places[kept]], self.folds[kept], seed)
        return {"rows": rows, "left_out": int((~kept).sum())}


def by_people(
    scores: NDArray[np.floating], people: NDArray[np.integer], folds: NDArray[np.integer], seed: int
) -> list[dict[str, float]]:
    """Judge the pairs that lie among some people, for each of the paper's counts and for all.

    `people` is (N, 2). Each row has the count of `people` and of `pairs`, and in percent the share
    that is the `same` person, the accuracy at the threshold `fitted` to these very pairs, and that
    at the whole list's `ten_fold` thresholds.
    """
    order = scores.argsort()
    scores, people, folds = scores[order], people[order], folds[order]
    same = people[:, 0] == people[:, 1]
    correct = compute_metrics(scores, same, folds).correct
    everyone, rng = np.unique(people), np.random.default_rng(seed)
    draws = [rng.permutation(everyone) for _ in range(DRAWS)]

    def judge(chosen: NDArray[np.integer]) -> list[float]:
        among = np.isin(people, chosen).all(1)
        labels = same[among]
        if not len(labels):
            return [0, np.nan, np.nan, np.nan]
        # A threshold that passes a pair gains it if it shows two people, and loses it otherwise.
        ends = np.diff(scores[among], append=np.inf) > 0
        best = labels.sum() + np.cumsum(np.where(labels, -1, 1))[ends].max(initial=0)
        rights = labels.sum(), best, correct[among].sum()
        return [len(labels), *(100 * right / len(labels) for right in rights)]

    rows = []
    for count in [*(count for count in PAPER if count < len(everyone)), len(everyone)]:
        means = np.nanmean([judge(draw[:count]) for draw in draws], axis=0).tolist()
        names = "pairs", "same", "fitted", "ten_fold"
        rows.append({"people": count, **dict(zip(names, means, strict=True))})
    return rows
