"""Make (masked photo, hole, bare photo) triples for a model that takes masks off.

    python examples/inpainting_pairs.py [PHOTO...]

Writes inpainting/, and shows the first triple in triple.png.
"""

import json
import sys
from pathlib import Path

import numpy as np
import PIL.Image

import maskgen

photos = [Path(word) for word in sys.argv[1:]] or [maskgen.sample_portrait()]
summary = maskgen.mask_dataset(photos, "inpainting", maskgen.ApplySettings(label_map="changed"))
with summary.manifest.open(encoding="utf-8") as rows:
    photo, row = next(
        pair for pair in zip(photos, map(json.loads, rows), strict=True) if pair[1]["output"]
    )
triple = Path("inpainting", row["output"]), Path("inpainting", row["label"]), photo
PIL.Image.fromarray(np.hstack([maskgen.read_image(path) for path in triple])).save("triple.png")
