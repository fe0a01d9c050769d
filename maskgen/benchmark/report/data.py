"""`--scores` and `--embeddings`: the raw numbers, for users' own analyses."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maskgen.benchmark.pairs.pair import Pair, pair_cells
from maskgen.benchmark.results import Result
from maskgen.files import atomic, format_table, signature, write_bytes

_COLUMNS = ["first", "second", "same", "fold"]


def write_scores(path: Path, results: Sequence[Result]) -> None:
    """Write a CSV file with a row for each pair, and a column of scores for each model."""
    scores = np.column_stack([result.scores for result in results])
    rows = ([*pair_cells(p)[:4], *row] for p, row in zip(results[0].pairs, scores, strict=True))
    write_bytes(path, format_table([[*_COLUMNS, *_keys("score", results)], *rows], ","))


def holds_scores_of(path: Path, pairs: Sequence[Pair]) -> bool:
    """Know an earlier file, which has no room for a signature, by its header and its pairs."""
    expected = format_table([_COLUMNS, *(pair_cells(p)[:4] for p in pairs)], ",").decode()
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = zip(csv.reader(file), csv.reader(io.StringIO(expected)), strict=True)
            header, _ = next(rows)
            headed = re.fullmatch(r"(?s)first,second,same,fold,score(_.*)?", ",".join(header))
            scored = all(heading.startswith("score") for heading in header[4:])
            return bool(headed) and scored and all(row[:4] == ours for row, ours in rows)
    except (OSError, ValueError, csv.Error):
        return False


def write_embeddings(path: Path, results: Sequence[Result]) -> None:
    """Write an `.npz` file with the images' `names`, and each model's embeddings in that order."""
    arrays = {"names": np.array(results[0].images)}
    arrays |= zip(_keys("embeddings", results), (r.embeddings for r in results), strict=True)
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.comment = signature("eval-pairs").encode()
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _keys(word: str, results: Sequence[Result]) -> list[str]:
    """Return `word` for one model, and `word_NAME` for each of several."""
    names = [re.sub(r"[^\w.-]+", "_", result.model.name).strip("_.") for result in results]
    if len(set(names)) < len(names):
        names = [f"{number}_{name}" for number, name in enumerate(names, 1)]
    return [f"{word}_{name}" for name in names] if len(names) > 1 else [word]
