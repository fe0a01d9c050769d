"""Make a labelled set for a mask detector from a folder of photos.

python examples/mask_a_folder.py [PHOTOS]
"""

import sys

import maskgen

settings = maskgen.ApplySettings(
    mask=maskgen.MaskSettings(wear="correct=6,below-nose=3,chin=1"),
    find=maskgen.FindSettings(faces="all"),
    variants=4,
    probability=0.75,
    labels=True,
)
summary = maskgen.mask_dataset(sys.argv[1:] or maskgen.sample_portrait(), "masked", settings)
print(summary.manifest, dict(summary.counts))
