"""Even out a trained embedding, so that a few strong directions do not decide every score."""

import torch
from torch import Tensor

from maskgen.models.cbam.network import Network

SHRINKAGE = 3.0  # of the mean variance, added in every direction: the weakest hold mostly noise
MASKS = 3.0  # how much more a direction is damped for the variance that masks cause in it


@torch.no_grad()
def whiten(network: Network, bare: Tensor, masked: Tensor) -> None:
    """Centre and partly whiten the network's output, given that of some faces, in place."""
    linear, norm = network.embedding
    embeddings, shifts = torch.cat([bare, masked]), bare - masked
    spread = embeddings.T.cov()
    variances, axes = torch.linalg.eigh(spread + MASKS * shifts.T @ shifts / len(embeddings))
    mix = axes * (variances + SHRINKAGE * spread.diag().mean()).rsqrt() @ axes.T
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    centre = scale * norm.running_mean - norm.bias + embeddings.mean(0)
    linear.weight.copy_(mix * scale @ linear.weight)
    norm.reset_parameters()
    norm.running_mean.copy_(mix @ centre)
