"""Train a small classifier on drawn masks, and test it on real ones.

    python benchmarks/mask_classifier.py SETS WORK --peer 'cd MaskTheFace && python ... --path {}'

SETS holds `fair_face` and `kaggle`, as docs/finder.md lists them. WORK keeps the peer's pictures.
Every source gets the same faces, crops, augmentation, network and steps. A face that a source
cannot mask is left out of its set. Our mix of masks was chosen on the "tune" half of the scenes.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from finder_sets import real_masks
from peer import row, time_peer
from realism_sets import HALVES, half_of
from torch import nn

from maskgen import Masker, MaskSettings, find_face, read_image
from maskgen.dataset.labels import face_box
from maskgen.images import Image, write_image

CLASSES = ("without_mask", "with_mask", "mask_weared_incorrect")
FACES, CHIP, SIDE, BATCH, STEPS = 4000, 112, 32, 128, 1000
MARGIN = 1.15  # of a crop, in boxes
WEARS = ("correct", "below-nose=6,chin")
COVERAGE, COLOR = "medium=2,high", "own=5,random=2,white=2,pink,mistyrose,lightyellow,beige"
PEER_RUNS = ("bare", "again")


def peer_pictures(sets: Path, work: Path, command: str) -> dict[Path, list[Path]]:
    """Have the peer mask each face twice. Return each bare picture, with what it made of it."""
    masked = []
    for folder in (work / name for name in PEER_RUNS):
        if not (out := folder.with_name(f"{folder.name}_masked")).exists():
            for path in sorted((sets / "fair_face/train").glob("*.jpg"))[:FACES]:
                chip = cv2.resize(read_image(path), (CHIP, CHIP), interpolation=cv2.INTER_AREA)
                write_image(folder / f"{path.stem}.png", chip)
            time_peer(command, folder)
        masked.append({path.name.partition("_")[0]: path for path in sorted(out.iterdir())})
    bare = sorted((work / PEER_RUNS[0]).iterdir())
    return {path: [own[path.stem] for own in masked if path.stem in own] for path in bare}


def training_sets(peer: dict[Path, list[Path]]) -> dict[str, list]:
    """Return each source's pictures, three to a face, each with its class and the face's box."""
    looks = {"maskgen": "natural", "maskgen, paper look": "paper"}
    maskers = {
        name: [
            Masker(MaskSettings(look=look, wear=w, coverage=COVERAGE, color=COLOR)) for w in WEARS
        ]
        for name, look in looks.items()
    }
    sources: dict[str, list] = {name: [] for name in ("MaskTheFace", *looks)}
    rng = np.random.default_rng(0)
    for path, by_peer in peer.items():
        if (face := find_face(bare := read_image(path))) and not face.wears_mask:
            boxes = [face_box(face, bare.shape)] * 3
            for name, pair in maskers.items():
                drawn = [masker.draw(bare, face, masker.choose(rng)) for masker in pair]
                sources[name] += zip([bare, *drawn], (0, 1, 2), boxes, strict=True)
            if len(by_peer) == 2:  # it has one way of wearing a mask
                pictures = [bare, *map(read_image, by_peer)]
                sources["MaskTheFace"] += zip(pictures, (0, 1, 1), boxes, strict=True)
    return sources


def crop(photo: Image, box: np.ndarray, side: int = SIDE, turn: float = 0) -> Image:
    """Cut out a box with its margin, as seen by a camera that gives it `side` pixels."""
    centre, size = (box[:2] + box[2:]) / 2 - 0.5, (box[2:] - box[:2]) * MARGIN
    fine = max(round(size.max() / side), 1) * side
    cos, sin = np.cos(turn), np.sin(turn)
    linear = np.array([[cos, -sin], [sin, cos]]) * size / fine
    matrix = np.c_[linear, centre - linear.sum(axis=1) * (fine - 1) / 2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cut = cv2.warpAffine(photo, matrix, (fine, fine), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(cv2.resize(cut, (side, side), interpolation=cv2.INTER_AREA), (SIDE, SIDE))


def as_batch(crops: list[Image]) -> torch.Tensor:
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255


def augmented(pictures: list[Image], boxes: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
    """Vary the box, the roll, the resolution and the light."""
    count, sizes = len(pictures), np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes = boxes + sizes * rng.normal(0, 0.08, (count, 4))
    sides = np.exp(rng.uniform(np.log(8), np.log(48), count)).astype(int).tolist()
    batch = as_batch(list(map(crop, pictures, boxes, sides, rng.normal(0, 0.12, count))))
    batch[::2] = batch[::2].flip(3)

    def spread(by: float, channels: int = 1) -> torch.Tensor:
        return (by * torch.randn(count, channels, 1, 1)).exp()

    batch = torch.lerp(batch.mean(1, keepdim=True), batch, spread(0.3))
    return (batch * spread(0.25) * spread(0.06, 3)).clamp(0, 1) ** spread(0.25)


def train(samples: list, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    rng, layers = np.random.default_rng(seed), []
    for before, after in (3, 16), (16, 32), (32, 64), (64, 64):
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        layers += [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(256, len(CLASSES)))
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=STEPS)
    for chosen in rng.integers(len(samples), size=(STEPS, BATCH)):
        pictures, classes, boxes = zip(*(samples[n] for n in chosen), strict=True)
        logits = network(augmented(pictures, np.array(boxes), rng))
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, torch.tensor(classes)).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def real_faces(sets: Path) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
    """Return every face of the Kaggle scenes, its class, and the half that its scene is in."""
    crops, classes, halves = [], [], []
    for path, boxes, names in real_masks(sets):
        photo = read_image(path)
        crops += [crop(photo, box) for box in boxes]
        classes += map(CLASSES.index, names)
        halves += [half_of(path.name)] * len(boxes)
    return as_batch(crops), np.array(classes), np.array(halves)


def figures(chances: np.ndarray, truth: np.ndarray) -> list[float]:
    """Return the errors on bare against masked, their least at any threshold, and each recall."""
    thresholds = np.r_[0.5, chances[:, 0]][:, None]
    errors = ((chances[:, 0] > thresholds) != (truth == 0))[:, truth < 2].sum(1)
    return [
        errors[0],
        errors.min(),
        *(100 * np.mean(chances[truth == n].argmax(1) == n) for n in range(3)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--peer", required=True, help="MaskTheFace's command, with {} for a folder")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    sources = training_sets(peer_pictures(arguments.sets, arguments.work, arguments.peer))
    crops, truth, halves = real_faces(arguments.sets)
    recalls = (f"Recall of {name}" for name in CLASSES)
    row("Source", "Scenes (faces by class)", "Errors", "At the best threshold", *recalls)
    for name, samples in sources.items():
        networks = [train(samples, seed) for seed in range(arguments.seeds)]
        chances = [network(crops).softmax(1).detach().numpy() for network in networks]
        for scenes, among in {"all": truth >= 0, **{h: halves == h for h in HALVES}}.items():
            runs = np.array([figures(each[among], truth[among]) for each in chances])
            cells = (f"{c.mean():.1f} ({c.min():.0f} to {c.max():.0f})" for c in runs.T)
            row(
                f"{name}, {len(samples) // 3} faces",
                f"{scenes} {np.bincount(truth[among])}",
                *cells,
            )


if __name__ == "__main__":
    main()
