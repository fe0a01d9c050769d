"""Attention modules. Each maps (N, C, H, W) features to features of the same shape."""

import math
from typing import Any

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


class _Gate(torch.autograd.Function):
    """Multiply (N, cells, C) by gates that a small network makes of its means and peaks.

    Left to autograd, each pooling's gradient would be a further copy of the maps, which is slow
    on a CPU. Here all are added into one.
    """

    @staticmethod
    def forward(context: Any, cells: Tensor, axis: int, gates: Any, *weights: Tensor) -> Tensor:
        if axis == 2:
            peaks, places = cells.max(2)
        else:  # far faster than `max` across cells
            peaks, places = nn.functional.max_pool2d(
                _maps(cells[:, None]), (1, cells.shape[1]), return_indices=True
            )
        pooled = torch.stack([_mean(cells, (axis,)), peaks.flatten(1)]).requires_grad_()
        with torch.enable_grad():
            gate = gates(pooled).unsqueeze(axis)
        context.axis, context.inputs, context.gate = axis, (pooled, *weights), gate
        context.save_for_backward(cells, places.flatten(1))
        return cells * gate

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (cells, places), axis, gate = context.saved_tensors, context.axis, context.gate
        result = gradients[0] * cells
        pooled, *weights = torch.autograd.grad(gate, context.inputs, result.sum(axis, True))
        means, peaks = pooled.unsqueeze(axis + 1)
        torch.addcmul(means / cells.shape[axis], gradients[0], gate, out=result)
        return result.scatter_add_(axis, places.unsqueeze(axis), peaks), None, None, *weights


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
        learning = self.training and all(t.requires_grad for t in (cells, *self.parameters()))
        if learning and torch.is_grad_enabled() and cells.device.type == "cpu":
            return self._thrifty(cells)
        # The gradient of `amax` is slow, so it serves only where none is needed.
        peaks = nn.functional.max_pool2d(features, [*map(int, features.shape[2:])]).flatten(1)
        pooled = torch.stack([_mean(cells, (1, 2)), peaks])
        cells = cells * self._channel_gates(pooled)[:, None, None]
        peaks = cells.max(3).values if cells.requires_grad else cells.amax(3)
        gate = self._cell_gates(torch.stack([_mean(cells, (3,)), peaks]))[..., None]
        return _maps(cells * gate if torch.is_grad_enabled() else cells.mul_(gate))

    def _channel_gates(self, pooled: Tensor) -> Tensor:
        average, peak = self.channel(pooled)  # added by hand: CUDA's autocast sums in fp32
        return (average + peak).sigmoid()

    def _cell_gates(self, pooled: Tensor) -> Tensor:
        return self.spatial(pooled.transpose(0, 1)).sigmoid()[:, 0]

    def _thrifty(self, cells: Tensor) -> Tensor:
        """The same result, with a backward pass that moves less memory."""

        def cell_gates(pooled: Tensor) -> Tensor:
            return self._cell_gates(pooled.unflatten(2, cells.shape[1:3])).flatten(1)

        rows = _Gate.apply(cells.flatten(1, 2), 1, self._channel_gates, *self.channel.parameters())
        return _maps(_Gate.apply(rows, 2, cell_gates, self.spatial.weight).view(cells.shape))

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
