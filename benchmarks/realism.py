"""How close are drawn masks to real ones?

    python benchmarks/realism.py distance SETS WORK [--peer NAME COMMAND]...
    python benchmarks/realism.py sheets SETS WORK --round 0 -o SHEETS
    python benchmarks/realism.py score SETS WORK --round 0 --drawn 1 4 5 ...

`distance` needs transformers. A peer's shell command has {} for a folder of photos, and writes into
{}_masked. WORK keeps the faces, the peers' pictures, the features and the keys. Give a judge the
sheets alone, and pass the numbers that it calls drawn to `score`.
"""

import argparse
import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from peer import copy_photos, row, time_peer
from realism_sets import HALVES, as_published, prepare

from maskgen import Masker, MaskSettings, find_face, read_image
from maskgen.images import Image, write_image
from maskgen.masking.masker import rng_for
from maskgen.sheets import contact_sheet

JUDGED, PER_SHEET = 40, 20


class Faces:
    """One half of the faces. Each method gives crops by the name of their pair."""

    def __init__(self, sets: Path, folder: Path, half: str) -> None:
        self.folder, self.pairs = folder, prepare(sets, half, folder)

    def given(self, kind: str) -> dict[str, Image]:
        return {
            name: as_published(read_image(self.folder / kind / f"{name}.png"), *pair[kind])
            for name, pair in self.pairs.items()
        }

    def ours(self, look: str = "natural") -> dict[str, Image]:
        masker, crops = Masker(MaskSettings(look=look)), {}
        for name, pair in self.pairs.items():
            photo = read_image(self.folder / "bare" / f"{name}.png")
            if face := find_face(photo):
                masked = masker.draw(photo, face, masker.choose(rng_for(0, name)))
                crops[name] = as_published(masked, *pair["bare"])
        return crops

    def peer(self, peer: str, command: str) -> dict[str, Image]:
        if not (out := self.folder / f"{peer}_masked").exists():
            time_peer(command, copy_photos((self.folder / "bare").iterdir(), self.folder / peer))
        rng, crops = np.random.default_rng(0), {}
        for name, pair in self.pairs.items():
            if drawn := sorted(out.glob(f"{name}*")):
                crops[name] = as_published(read_image(rng.choice(drawn)), *pair["bare"])
        return crops


@cache
def _dino() -> Callable[[np.ndarray], np.ndarray]:
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval().requires_grad_(False)
    return lambda batch: model(torch.from_numpy(batch)).pooler_output.numpy()


def feature(crop: Image, folder: Path) -> np.ndarray:
    """Return the unit DINOv2 feature of the lower three fifths of a face."""
    lower = crop[len(crop) * 2 // 5 :]
    way = cv2.INTER_AREA if lower.shape[1] > 154 else cv2.INTER_CUBIC
    lower = cv2.resize(lower, (154, 126), interpolation=way)
    if not (path := folder / f"{hashlib.sha256(lower).hexdigest()[:20]}.npy").exists():
        scaled = (lower / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        folder.mkdir(exist_ok=True)
        np.save(path, _dino()(scaled.transpose(2, 0, 1)[None].astype(np.float32))[0])
    return (vector := np.load(path)) / np.linalg.norm(vector)


def mmd(one: np.ndarray, other: np.ndarray) -> float:
    """Return 1,000 times the unbiased squared MMD, with the kernel ((x·y + 1) / 2)³."""

    def mean(a: np.ndarray, b: np.ndarray) -> float:
        kernel = ((a @ b.T + 1) / 2) ** 3
        return float(kernel[~np.eye(len(a), dtype=bool)].mean() if a is b else kernel.mean())

    return 1000 * (mean(one, one) + mean(other, other) - 2 * mean(one, other))


def distance(faces: Faces, peers: list[list[str]]) -> None:
    """Print each tool's distance, and ours on the faces that it masked."""
    real, ours = faces.given("real"), faces.ours()

    def to_real(crops: dict[str, Image], names: list[str]) -> float:
        folder = faces.folder / "features"
        return mmd(*(np.array([feature(of[n], folder) for n in names]) for of in (crops, real)))

    row("Against", "Set", "Faces", "Its distance", "Ours", "Ratio")
    for tool, crops in ((name, faces.peer(name, command)) for name, command in peers):
        for start in ("", "rof", "kaggle"):
            names = sorted(name for name in crops.keys() & ours if name.startswith(start))
            theirs, own = to_real(crops, names), to_real(ours, names)
            row(
                tool,
                start or "both",
                len(names),
                f"{theirs:.1f}",
                f"{own:.1f}",
                f"{own / theirs:.2f}",
            )
    row("", "both", len(ours), "", f"{to_real(ours, list(ours)):.1f}", "")


def sheets(faces: Faces, turn: int, out: Path) -> list[int]:
    """Write one round's sheets, of faces that no other round has. Return the drawn numbers."""
    real, ours = faces.given("real"), faces.ours()
    names = np.random.default_rng(0).permutation(list(faces.pairs))[turn * JUDGED :]
    names = [name for name in names if name in ours][:JUDGED]
    crops = [(kind is ours, kind[name]) for kind in (real, ours) for name in names]
    crops = [crops[i] for i in np.random.default_rng(turn).permutation(len(crops))]
    for start in range(0, len(crops), PER_SHEET):
        part = [PIL.Image.fromarray(crop) for _, crop in crops[start : start + PER_SHEET]]
        tiles = [np.array(PIL.ImageOps.pad(tile, (224, 280), color="white")) for tile in part]
        sheet = contact_sheet(tiles, [str(start + n + 1) for n in range(len(tiles))], 5, 224)
        write_image(out / f"sheet-{start // PER_SHEET + 1}.png", sheet)
    return [number for number, (drawn, _) in enumerate(crops, 1) if drawn]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("measure", choices=("distance", "sheets", "score"))
    arguments.add_argument("sets", type=Path, help="the folder that holds ROF and kaggle")
    arguments.add_argument("work", type=Path)
    arguments.add_argument("--half", choices=HALVES, default="report")
    arguments.add_argument("--peer", nargs=2, action="append", default=[])
    arguments.add_argument("--round", type=int, default=0)
    arguments.add_argument("--out", "-o", type=Path, default="sheets")
    arguments.add_argument("--drawn", type=int, nargs="*", default=[])
    given = arguments.parse_args()
    faces = Faces(given.sets, given.work.resolve() / given.half, given.half)
    key = faces.folder / f"key-{given.round}.json"
    if given.measure == "distance":
        distance(faces, given.peer)
    elif given.measure == "sheets":
        key.write_text(json.dumps(sheets(faces, given.round, given.out)))
    else:
        drawn, called = set(json.loads(key.read_text())), set(given.drawn)
        row(
            "Drawn, taken for real",
            f"{len(drawn - called)} of {len(drawn)}",
            sorted(drawn - called),
        )
        row(
            "Real, taken for drawn",
            f"{len(called - drawn)} of {len(drawn)}",
            sorted(called - drawn),
        )


if __name__ == "__main__":
    main()
