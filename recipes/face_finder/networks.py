"""The two networks, their losses, and their export. Both take RGB from 0 to 255, (N, H, W, 3)."""

import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from maskgen.faces.frame import CROP_MARGIN, CROP_SIDE

_FRAME = CROP_SIDE / CROP_MARGIN
_BAD_FIT = 0.085  # the mean error of the inner points, in frames, at which confidence is a half


def _layer(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = _layer(width, width)[:2]

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(maps + self.layer(maps))


class Detector(nn.Module):
    """For each cell of 8 pixels: a logit, the way to the centre, the log size, and the roll."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _layer(3, 16, 2), _layer(16, 32, 2), _layer(32, 48, 2),
            _Residual(48), _Residual(48), _Residual(48), _layer(48, 64, kernel=1),
        )  # fmt: skip
        self.head = nn.Conv2d(64, 6, 1)
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.tensor([-4.0, 0, 0, 0, 0, 0])

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.body((pixels.float().permute(0, 3, 1, 2) - 110) / 64))

    def losses(self, pixels: Tensor, wanted: Tensor) -> dict[str, Tensor]:
        """`wanted` is like the output, with 1 for a face, 0 for none and -1 for either."""
        given, kind = self(pixels), wanted[:, 0]
        faces = kind == 1
        count = faces.sum().clamp(min=1)
        entropy = F.binary_cross_entropy_with_logits(given[:, 0], faces.float(), reduction="none")
        focus = (given[:, 0].sigmoid() - faces.float()).abs()
        gaps = (given - wanted).permute(0, 2, 3, 1)[faces]
        return {
            "score": 2 * (entropy * focus * (kind >= 0)).sum() / count,
            "centre": gaps[:, 1:3].norm(dim=1).sum() / count,
            "size": 2 * gaps[:, 3].abs().sum() / count,
            "roll": gaps[:, 4:].norm(dim=1).sum() / count,
        }


class Landmarker(nn.Module):
    """68 × (x, y, depth) in pixels of the crop, then the logits of a good fit and of a mask."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _layer(3, 16, 2), _layer(16, 32, 2), _Residual(32), _layer(32, 64, 2), _Residual(64),
            _layer(64, 96, 2), _Residual(96), _Residual(96), _layer(96, 48, kernel=1),
            nn.Flatten(), nn.Linear(768, 256, bias=False), nn.BatchNorm1d(256), nn.ReLU(),
        )  # fmt: skip
        self.head = nn.Linear(256, 206)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("scale", torch.tensor([4.0] * 204 + [1, 1]))
        self.register_buffer(
            "middle", torch.tensor([CROP_SIDE / 2, CROP_SIDE / 2, 0] * 68 + [0, 0])
        )

    def forward(self, pixels: Tensor) -> Tensor:
        values = pixels.float()
        values = values - values.mean((1, 2, 3), keepdim=True)
        values = values / (values.abs().mean((1, 2, 3), keepdim=True) + 4)
        return self.head(self.body(values.permute(0, 3, 1, 2))) * self.scale + self.middle

    def losses(
        self, pixels: Tensor, points: Tensor, weight: Tensor, is_face: Tensor, masked: Tensor
    ) -> dict[str, Tensor]:
        """`weight` is how far each sample's points are to be learnt."""
        given = self(pixels)
        gaps = (given[:, :204].reshape(-1, 68, 3) - points) / _FRAME
        errors = gaps[..., :2].norm(dim=2)
        inner = errors[:, 17:].mean(dim=1)
        good = is_face * torch.sigmoid((_BAD_FIT - inner.detach()) / 0.012)
        share = weight / weight.sum()
        entropy = F.binary_cross_entropy_with_logits
        return {
            "inner": 30 * inner @ share,
            "jaw": 6 * errors[:, :17].mean(dim=1) @ share,
            "depth": 4 * gaps[..., 2].abs().mean(dim=1) @ share,
            "confidence": 1.5 * entropy(given[:, 204], good),
            "mask": 0.5 * entropy(given[:, 205], masked, reduction="none") @ share,
        }


def export(network: Detector | Landmarker, path: Path) -> None:
    """Write a network as ONNX, with nothing in it about the machine that wrote it."""
    sizes = {1: "height", 2: "width"} if isinstance(network, Detector) else {}
    example = torch.zeros(1, CROP_SIDE, CROP_SIDE, 3)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(), (example,), path, input_names=["pixels"], output_names=["output"],
            dynamic_axes={"pixels": sizes}, opset_version=17, dynamo=False,
        )  # fmt: skip
    onnx.checker.check_model(path)
