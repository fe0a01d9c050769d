"""Attention modules. Each maps (N, C, H, W) features to features of the same shape."""

import math

import torch
from torch import Tensor, nn

REDUCTION = 16


def _perceptron(channels: int, bias: bool) -> nn.Sequential:
    hidden = max(channels // REDUCTION, 2)
    return nn.Sequential(
        nn.Linear(channels, hidden, bias), nn.ReLU(), nn.Linear(hidden, channels, bias)
    )


def _cells(features: Tensor) -> Tensor:
    """View maps as (N, H, W, C). Pooling in this form keeps the gradients channels-last too."""
    return features.permute(0, 2, 3, 1)


def _maps(cells: Tensor) -> Tensor:
    return cells.permute(0, 3, 1, 2)


def _mean(cells: Tensor, axes: tuple[int, ...]) -> Tensor:
    """On a CPU, `Tensor.mean` first copies bf16 to fp32, which costs more than a convolution."""
    if cells.device.type != "cpu":
        return cells.mean(axes)
    return cells.sum(axes) / math.prod(cells.shape[axis] for axis in axes)


class Attention(nn.Module):
    """No attention, and the base of the modules that have some."""

    def forward(self, features: Tensor) -> Tensor:
        return features

    def flatten(self) -> float:
        """Make the attention the same everywhere, and return the factor that it then applies."""
        return 1.0


def _zero(*layers: nn.Module) -> None:
    for layer in layers:
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)


class CBAM(Attention):
    """Channel attention, then spatial attention, each from average and maximum pooling."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = _perceptron(channels, bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        cells = _cells(features)
        # The gradient of `amax` is slow, so it serves only where none is needed.
        peaks = nn.functional.max_pool2d(features, [*map(int, features.shape[2:])]).flatten(1)
        pooled = torch.stack([_mean(cells, (1, 2)), peaks])
        average, peak = self.channel(pooled)  # added by hand: CUDA's autocast sums in fp32
        cells = cells * (average + peak).sigmoid()[:, None, None]
        peaks = cells.max(3).values if cells.requires_grad else cells.amax(3)
        pooled = torch.stack([_mean(cells, (3,)), peaks], dim=1)
        gate = self.spatial(pooled).sigmoid()[:, 0, :, :, None]
        return _maps(cells * gate if torch.is_grad_enabled() else cells.mul_(gate))

    def flatten(self) -> float:
        _zero(self.channel[-1], self.spatial)
        return 0.25


class SE(Attention):
    """Squeeze and excitation: channel attention from average pooling."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = _perceptron(channels, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        cells = _cells(features)
        return _maps(cells * self.channel(_mean(cells, (1, 2))).sigmoid()[:, None, None])

    def flatten(self) -> float:
        _zero(self.channel[-1])
        return 0.5


class BAM(Attention):
    """Bottleneck attention: one gate from the sum of a channel and a dilated spatial branch."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // REDUCTION, 2)
        self.channel = _perceptron(channels, bias=True)
        layers: list[nn.Module] = []
        for inputs, kernel in (channels, 1), (hidden, 3), (hidden, 3):
            conv = nn.Conv2d(
                inputs, hidden, kernel, padding=4 * (kernel // 2), dilation=4, bias=False
            )
            layers += [conv, nn.BatchNorm2d(hidden), nn.ReLU()]
        self.spatial = nn.Sequential(*layers, nn.Conv2d(hidden, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        channel = self.channel(_mean(_cells(features), (1, 2)))[:, :, None, None]
        return features * (1 + (channel + self.spatial(features)).sigmoid())

    def flatten(self) -> float:
        _zero(self.channel[-1], self.spatial[-1])
        return 1.5
