"""Make sheets for a blind comparison of masks, and score a judge's answers.

    python benchmarks/realism.py DATA --peer COMMAND -o SHEETS --key KEY.json
    python benchmarks/realism.py DATA --key KEY.json --answers ANSWERS.json

Give the judge the sheets alone. Its answers are {"peer-01": "A", "mlfw-01": "B", ...}: the side
of each pair whose mask looks more like one that was really worn.
"""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from peer import copy_photos, parser, row, time_peer

from maskgen import Face, Masker, find_face, read_image
from maskgen.dataset.sheet import head
from maskgen.faces.align import align
from maskgen.images import Image, Photo, decode, encode, write_image
from maskgen.masking import light
from maskgen.masking.mesh import Pose
from maskgen.sheets import contact_sheet

PAIRS, PER_SHEET = 60, 6


def varied(photos: list[Path]) -> dict[Path, Face]:
    """Take turned heads, dark skin, dark and grey photos, and ordinary ones, with spares."""
    faces, traits = {}, {}
    for photo in photos:
        image = read_image(photo)
        if face := find_face(image):
            skin = light.sample(image, light.skin_points(face.landmarks))
            faces[photo] = face
            traits[photo] = (
                -abs(Pose.of(face.landmarks).yaw),
                light.lightness(skin).mean() - 0.2 * np.percentile(image, 95),
                image.mean(),
                np.ptp(skin, axis=2).mean(),
                0,
            )
    ranked = [sorted(faces, key=lambda photo: traits[photo][kind]) for kind in range(5)]
    ranked[0] = ranked[0][::6]  # from near profile to three quarters
    return {
        photo: faces[photo]
        for group in zip(*(r[:20] for r in ranked), strict=True)
        for photo in group
    }


def as_jpeg(pixels: Image) -> Image:
    return decode(encode(Photo(pixels, "JPEG"))).pixels


def make(data: Path, peer: str, out: Path, seed: int) -> dict[str, str]:
    rng, masker = np.random.default_rng(seed), Masker()
    # The look was worked out on the other half of LFW, and on the people whose names start with A.
    photos = [p for p in sorted((data / "lfw/images").glob("*/*.jpg"))[1::2] if p.name[0] != "A"]
    faces = varied([photos[i] for i in rng.permutation(len(photos))[:1500]])
    pairs: dict[str, list[tuple[Image, Image]]] = {"peer": [], "mlfw": []}
    published = (read_image(p) for p in rng.permutation(sorted((data / "mlfw/aligned").iterdir())))
    masked = (image for image in published if is_masked(image))
    with tempfile.TemporaryDirectory() as scratch:
        folder = copy_photos(faces, Path(scratch) / "in")
        time_peer(peer, folder)
        for photo, face in faces.items():
            theirs = sorted(Path(f"{folder}_masked").glob(f"{photo.stem}_*"))
            if theirs and len(pairs["peer"]) < PAIRS:
                ours = as_jpeg(masker.draw(read_image(photo), face, masker.choose(rng)))
                pairs["peer"].append((head(ours, face), head(read_image(theirs[-1]), face)))
                pairs["mlfw"].append((as_jpeg(align(ours, face.five_points)), next(masked)))
    key = {}
    for kind, found in pairs.items():
        sides = rng.permutation(np.arange(len(found)) % 2)
        tiles, labels = [], []
        for number, (pair, side) in enumerate(zip(found, sides, strict=True), 1):
            key[f"{kind}-{number:02}"] = "AB"[side]
            tiles += pair[::-1] if side else pair
            labels += [f"{kind}-{number:02} {letter}" for letter in "AB"]
        for start in range(0, len(tiles), 2 * PER_SHEET):
            part = slice(start, start + 2 * PER_SHEET)
            sheet = contact_sheet(tiles[part], labels[part], 4, 300)
            write_image(out / f"{kind}-sheet-{start // (2 * PER_SHEET) + 1:02}.png", sheet)
    return key


def is_masked(crop: Image) -> bool:
    """Pick MLFW's masked crops: the colour over the mouth is far from the forehead's."""
    lab = cv2.cvtColor(crop, cv2.COLOR_RGB2LAB).astype(float)
    redness = [lab[rows, 42:70, 1].mean() - 128 for rows in (slice(28, 40), slice(72, 100))]
    return redness[0] > 8 and redness[1] < 3


def main() -> None:
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--peer")
    arguments.add_argument("--out", "-o", type=Path)
    arguments.add_argument("--key", type=Path, required=True)
    arguments.add_argument("--answers", type=Path)
    arguments.add_argument("--seed", type=int, default=0)
    args = arguments.parse_args()
    if not args.answers:
        args.key.write_text(json.dumps(make(args.data, args.peer, args.out, args.seed)))
        return
    key, answers = (json.loads(path.read_text()) for path in (args.key, args.answers))
    for kind in ("peer", "mlfw"):
        wins = [answers[pair] == side for pair, side in key.items() if pair.startswith(kind)]
        row(kind, f"{sum(wins)} of {len(wins)}", f"{np.mean(wins):.0%}")


if __name__ == "__main__":
    main()
