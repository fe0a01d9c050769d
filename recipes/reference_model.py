"""Distil a whole-face CBAM-ResNet50, from sources that allow redistribution.

    python recipes/reference_model.py FAIRFACE --teacher TEACHER.xml -o RUN

FAIRFACE is a folder of FairFace's training images, and the teacher is Intel's
face-reidentification-retail-0095. The result is RUN/reference.safetensors. The same command again
resumes. Further options go to `maskgen train`, and override the recipe's.
"""

import argparse
import shlex
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from whitening import whiten

from maskgen import MaskSettings, RandomMask
from maskgen.models.cbam import checkpoint
from maskgen.recognition import load_model
from maskgen.recognition.training.crops import INDEX, Crops
from maskgen.settings import LOOKS

# FairFace's pictures cover only the trimmed part of an ArcFace crop. Untrimmed, the network would
# learn on black borders, and then meet hair and background there.
OPTIONS = """
--width 32 --crop none --trim 24,16 --resample 96 --flatten
--inner-maps 3 --blend 0.5 --mask-probability 0.5 --both-looks --face-jitter 0.16 --distort
--optimizer muon --lr 0.02 --weight-decay 0.04 --schedule cosine
--batch-size 64 --epochs 60 --holdout 0
"""
WHITENING_FACES = 2000


def finish(run: Path, cache: Path) -> None:
    """Whiten the embedding on training faces, bare and masked, and store it compactly."""
    (index,) = cache.glob(f"crops-*/{INDEX}")
    crops = Crops(index.parent)
    looks = cycle([RandomMask(1, MaskSettings(look=look), seed=0) for look in LOOKS])
    chosen = np.random.default_rng(0).permutation(len(crops))[:WHITENING_FACES]
    bare = [crops.pixels(face) for face in chosen]
    masked = [next(looks)(crops.pixels(face), crops.face(face)) for face in chosen]
    trained = run / "model.safetensors"  # the folder may be named like the bundled model
    network, record = checkpoint.load(trained)
    model = load_model(trained)
    whiten(network, *(torch.tensor(model(np.stack(faces))) for faces in (bare, masked)))
    checkpoint.save(run / "reference.safetensors", network, record, compact=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("fairface")
    parser.add_argument("--teacher", required=True)
    parser.add_argument("--out", "-o", required=True)
    parser.add_argument("--cache", help="a folder for the aligned faces, which stages can share")
    args, overrides = parser.parse_known_args()
    words = ["train", args.fairface, "--teacher", args.teacher, "-o", args.out]
    words += [*OPTIONS.split(), *overrides, *(["--cache", args.cache] if args.cache else [])]
    print("maskgen", shlex.join(words), flush=True)
    if status := subprocess.run([sys.executable, "-m", "maskgen", *words]).returncode:
        sys.exit(status)
    finish(Path(args.out), Path(args.cache or Path(args.out, ".maskgen")))


if __name__ == "__main__":
    main()
