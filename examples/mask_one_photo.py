"""Mask one photo, then draw more masks on the same face.

python examples/mask_one_photo.py [PHOTO]
"""

import sys

import PIL.Image

import maskgen

photo = maskgen.read_image(sys.argv[1] if sys.argv[1:] else maskgen.sample_portrait())
PIL.Image.fromarray(maskgen.mask_image(photo, "surgical-blue")).save("masked.jpg")

# Finding the face is the costly step, so do it once.
face = maskgen.find_face(photo)
masker = maskgen.Masker(maskgen.MaskSettings(color="random", wear="correct=2,below-nose=1,chin=1"))
for seed in range(4):
    draw = masker.choose(seed)
    PIL.Image.fromarray(masker.draw(photo, face, draw)).save(f"masked-{seed}.jpg")
    print(draw)
