"""PDSN (Song et al., 2019): learn from pairs which features a mask corrupts, and discard them."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from maskgen.models.cbam.inference import as_batch
from maskgen.models.cbam.network import Network
from maskgen.recognition.training.heads import Head
from maskgen.recognition.training.loop import Trainer
from maskgen.recognition.training.samples import Samples

DISCARDED = 0.25
CONTRAST = 10.0  # the weight of the difference between a pair's gated features
_PAIRS, _EPOCHS, _BATCH, _RATE = 4096, 8, 64, 0.01


def discard_corrupted(trainer: Trainer, samples: Samples) -> None:
    """Turn a trainer that starts from a CosFace model, flattened, into PDSN's last stage.

    An element of the last map is discarded by holding its column of the embedding layer at zero,
    so the result is an ordinary checkpoint.
    """
    network, head = trainer.learner.network, trainer.learner.head
    assert head is not None
    weight = network.get_parameter("embedding.0.weight")

    def learn() -> tuple[Tensor, Tensor]:
        network.eval().requires_grad_(False)
        head.requires_grad_(False)
        _restore_head(network, head, samples)
        faces = np.random.default_rng(samples.settings.seed).permutation(samples.train)[:_PAIRS]
        clean, masked = (torch.cat(list(_maps(network, samples, faces, view))) for view in (0, 1))
        labels = _labels(samples, faces).to(weight.device)
        kept = discarding_mask(network, head, clean, masked, labels, samples.settings.seed)
        trainer.learner.train().requires_grad_()
        return kept.cpu(), head.linear.weight.detach().cpu()

    if not trainer.history.steps:
        kept, centres = trainer.processes.once(learn)
        with torch.no_grad():
            weight.mul_(kept.permute(1, 2, 0).flatten().to(weight.device))
            head.linear.weight.copy_(centres)
    used = weight.detach().ne(0).any(0)
    weight.register_hook(lambda gradient: gradient * used)


def discarding_mask(
    network: Network, head: Head, clean: Tensor, masked: Tensor, labels: Tensor, seed: int
) -> Tensor:
    """Return which elements of a (C, H, W) map to keep, given the last maps of pairs of faces.

    A generator gates both maps of a pair by their difference. It learns to make them alike, while
    the frozen network and head still know the person. The gates that it opens least are discarded.
    """
    channels = clean.shape[1]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        generator = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.PReLU(channels),
            nn.BatchNorm2d(channels),
            nn.Sigmoid(),
        ).to(clean.device)
        orders = [torch.randperm(len(labels)).to(clean.device) for _ in range(_EPOCHS)]
    optimizer = torch.optim.Adam(generator.parameters(), _RATE)
    count = max(len(labels) // _BATCH, 1)
    for batch in (batch for order in orders for batch in order.tensor_split(count)):
        gates = generator((clean[batch] - masked[batch]).abs())
        pair = gates * clean[batch], gates * masked[batch]
        known = head.loss(network.embed(torch.cat(pair)), labels[batch].repeat(2))
        optimizer.zero_grad()
        (known + CONTRAST * functional.l1_loss(*pair)).backward()
        optimizer.step()
    generator.eval().requires_grad_(False)
    total = torch.zeros_like(clean[0])
    for batch in orders[0].tensor_split(count):
        gates = generator((clean[batch] - masked[batch]).abs())
        gates = gates - gates.amin((1, 2, 3), keepdim=True)
        total += (gates / gates.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)).sum(0)
    ranks = total.flatten().argsort(stable=True).argsort()
    return (ranks >= DISCARDED * len(ranks)).view(total.shape)


def _maps(
    network: Network, samples: Samples, faces: NDArray[np.int64], view: int
) -> Iterator[Tensor]:
    for batch in np.split(faces, range(_BATCH, len(faces), _BATCH)):
        pixels = np.stack([samples[int(index), None, view][0] for index in batch])
        yield network.maps(as_batch(torch.from_numpy(pixels), network.scale.device))[-1]


def _labels(samples: Samples, faces: NDArray[np.int64]) -> Tensor:
    return torch.from_numpy(np.array(samples.crops.records["person"][faces], np.int64))


def _restore_head(network: Network, head: Head, samples: Samples) -> None:
    """A checkpoint has no head. Each person becomes the mean direction of their training faces."""
    maps = _maps(network, samples, samples.train, int(samples.settings.mask_probability))
    centres = torch.zeros_like(head.linear.weight)
    labels = _labels(samples, samples.train).to(centres.device)
    for batch, people in zip(maps, labels.split(_BATCH), strict=True):
        centres.index_add_(0, people, functional.normalize(network.embed(batch)))
    head.linear.weight.copy_(functional.normalize(centres))
