"""Even out a trained embedding, so that a few strong directions do not decide every score."""

import torch
from torch import Tensor

from maskgen.models.cbam.network import Network

SHRINKAGE = 1.0  # of the mean variance, added in every direction: the weakest hold mostly noise


@torch.no_grad()
def whiten(network: Network, embeddings: Tensor) -> None:
    """Centre and partly whiten the network's output, given a sample of it. No layer is added."""
    linear, norm = network.embedding
    variances, axes = torch.linalg.eigh(embeddings.T.cov())
    mix = axes * (variances + SHRINKAGE * variances.mean()).rsqrt() @ axes.T
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    centre = scale * norm.running_mean - norm.bias + embeddings.mean(0)
    linear.weight.copy_(mix * scale @ linear.weight)
    norm.reset_parameters()
    norm.running_mean.copy_(mix @ centre)
