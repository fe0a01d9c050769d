"""Score the bundled recogniser, or another, beside Intel's, and compare them by FairFace group."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from finder_sets import fairface
from peer import parser, row
from verification import drop, table

from maskgen import (
    BuildSettings,
    Embedder,
    Masker,
    build_mlfw,
    evaluate_pairs,
    find_face,
    read_image,
)
from maskgen.benchmark.datasets.alignment import Located
from maskgen.images import Photo
from maskgen.recognition import load_model


def accuracy(models: list[Embedder], data: Path, mlfw: Path, rof: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sets = {}
        for protocol in ("clean", "random"):
            out = sets[f"LFW, `{protocol}`"] = Path(scratch, protocol)
            build_mlfw(data / "lfw/images", out, data / "lfw/pairs.txt", BuildSettings(protocol))
        results = {name: [evaluate_pairs(out, m) for m in models] for name, out in sets.items()}
    results["Published MLFW"] = [evaluate_pairs(mlfw, m, data / "mlfw/pairs.txt") for m in models]
    results["ROF"] = [evaluate_pairs(rof, m, rof / "mask_pairs.txt") for m in models]
    table("Set", "Pairs", *(model.name for model in models))
    for name, each in results.items():
        cells = (f"{result.accuracy:.2f} ± {result.standard_error:.2f}" for result in each)
        row(name, f"{len(each[0].pairs):,}", *cells)
    clean, masked, *_ = results.values()
    row("Drop from clean to masked LFW", "", *map(drop, masked, clean))


def agreement(student: Embedder, teacher: Embedder, sets: Path) -> None:
    """Correlate the two models' scores over all pairs of faces within each group.

    The teacher always sees bare faces. Scores are compared, since the embeddings are whitened.
    """
    masker, vectors, groups = Masker(), [], defaultdict(list)
    photos = fairface(sets)
    for seed, (path, label) in enumerate(photos):
        image = read_image(path)
        if face := find_face(image):
            bare = Located(Photo(image), face.five_points, "found")
            masked = replace(bare, photo=Photo(masker.draw(image, face, masker.choose(seed))))
            views = (teacher, bare), (student, bare), (student, masked)
            # Spreadsheets turn two of the ages into dates.
            age = {"03-Sep": "3-9", "Oct-19": "10-19"}.get(label["age"], label["age"])
            for group in (0, "All"), (1, label["race"]), (2, label["gender"]), (3, age):
                groups[group].append(len(vectors))
            vectors.append([m(view.framed(m.size, m.points)[None])[0] for m, view in views])
    units = [
        v / np.linalg.norm(v, axis=1, keepdims=True)
        for v in map(np.array, zip(*vectors, strict=True))
    ]
    table(f"FairFace `val`, {len(vectors):,} of {len(photos):,} found", "Faces", "Bare", "Masked")
    for (_, name), members in sorted(groups.items()):
        pairs = np.triu_indices(len(members), 1)
        scores = [(each[members] @ each[members].T)[pairs] for each in units]
        row(name, f"{len(members):,}", *(f"{value:.2f}" for value in np.corrcoef(scores)[0, 1:]))


def main() -> None:
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--mlfw", type=Path, required=True, help="its 12,000 aligned images")
    arguments.add_argument("--sets", type=Path, required=True, help="holds ROF/ and fair_face/")
    arguments.add_argument("--model", default="reference")
    options = arguments.parse_args()
    teacher = options.data / "models/face-reidentification-retail-0095.xml"
    models = [load_model(options.model), load_model(teacher)]
    accuracy(models, options.data, options.mlfw, options.sets / "ROF")
    agreement(*models, options.sets)


if __name__ == "__main__":
    main()
