"""Make a YOLO and COCO set for a mask detector, from photos of bare faces.

    python examples/detection_set.py [PHOTOS]

Writes mask-set/. Train on it with, for one, `yolo detect train data=mask-set/data.yaml`.
"""

import sys

import maskgen

settings = maskgen.ApplySettings(
    mask=maskgen.MaskSettings(wear="correct=4,below-nose=1,chin=1,none=4"),
    find=maskgen.FindSettings(faces="all"),
    variants=4,
    format="yolo",
)
summary = maskgen.mask_dataset(sys.argv[1:] or maskgen.sample_portrait(), "mask-set", settings)
print(summary.manifest, dict(summary.counts))
