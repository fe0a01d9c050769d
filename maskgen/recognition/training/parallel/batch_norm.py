"""Batch norms whose statistics cover the faces of all processes."""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm


def synchronise(module: nn.Module, device: torch.device, group: Any) -> None:
    """Replace a module's batch norms, keeping their tensors. `group` is a CPU channel."""
    if device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(module)
        return
    for name, child in module.named_children():
        if isinstance(child, _BatchNorm):
            setattr(module, name, _CpuSyncBatchNorm(child, group))
        else:
            synchronise(child, device, group)


class _Mean(torch.autograd.Function):
    """The mean over the processes, and so is its gradient."""

    @staticmethod
    def forward(context: Any, values: Tensor, group: Any) -> Tensor:
        context.group, share = group, values.contiguous() / group.size()
        distributed.all_reduce(share, group=group)
        return share

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return _Mean.apply(*gradients, context.group), None


class _CpuSyncBatchNorm(_BatchNorm):
    """torch's own needs a GPU. In this one, every process must have as many faces."""

    def __init__(self, norm: _BatchNorm, group: Any) -> None:
        vars(self).update(vars(norm), group=group)

    def _check_input_dim(self, features: Tensor) -> None:
        """Take maps and vectors alike."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        norm: Any = self
        wide, others = features.float(), [0, *range(2, features.ndim)]
        variance, mean = (each.double() for each in torch.var_mean(wide, others, correction=0))
        mean, squares = _Mean.apply(torch.stack([mean, variance + mean**2]), norm.group)
        mean, variance = mean.float(), (squares - mean**2).float()
        with torch.no_grad():
            count = features.numel() // len(mean) * norm.group.size()
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
            norm.num_batches_tracked += 1
        shape, scale = (-1, *[1] * (features.ndim - 2)), norm.weight / (variance + norm.eps).sqrt()
        normal = (wide - mean.view(shape)) * scale.view(shape) + norm.bias.view(shape)
        return normal.to(features.dtype)
