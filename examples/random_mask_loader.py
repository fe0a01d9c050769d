"""Mask faces on the fly in a torch DataLoader.

    python examples/random_mask_loader.py [PHOTO...]

Each face is found once, and gets a new mask in every epoch, with its class. Writes
random_masks.png.
"""

import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2
from torchvision.utils import save_image

import maskgen

WEARS = maskgen.MaskSettings(wear="correct=2,below-nose,chin")


class MaskedFaces(Dataset):
    def __init__(self, paths: list[Path]) -> None:
        found = ((path, maskgen.find_face(maskgen.read_image(path))) for path in paths)
        self.faces = [(path, face) for path, face in found if face]
        # RandomMask comes first: a stored face holds positions in the photo as it was read.
        self.transform = v2.Compose([
            maskgen.RandomMask(p=0.75, settings=WEARS, return_class=True),
            v2.ToImage(),
            v2.Resize((224, 224)),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
        ])  # fmt: skip

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, face = self.faces[index]
        return self.transform((maskgen.read_image(path), face))


if __name__ == "__main__":
    torch.manual_seed(0)  # repeats the masks too
    photos = [Path(word) for word in sys.argv[1:]] or [maskgen.sample_portrait()] * 4
    faces = MaskedFaces(photos)
    if not len(faces):
        sys.exit("No face was found.")
    loader = DataLoader(faces, batch_size=2, num_workers=2)
    images, classes = map(torch.cat, zip(*loader, *loader, strict=True))
    save_image(images, "random_masks.png", nrow=4)
    print(*(maskgen.RandomMask.classes[number] for number in classes if number >= 0))
    print(f"Wrote random_masks.png: two epochs of {len(faces)} faces, from {len(photos)} photos")
