"""A network with its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskgen.models.cbam.network import Network
from maskgen.recognition.settings import TrainSettings
from maskgen.recognition.training.heads import Head


class Learner(nn.Module):
    """Learns through a head over people, or else from a teacher.

    `channels` are those of the teacher's inner maps, one for each of the first stages.
    """

    def __init__(self, settings: TrainSettings, people: int, channels: Sequence[int] = ()) -> None:
        super().__init__()
        self.network = Network(settings.architecture)
        size, width = settings.architecture.embedding, settings.architecture.width
        self.head = None if settings.teacher else Head(settings.head, size, people)
        self.readers = nn.ModuleList(
            nn.Conv2d(4 * width << stage, count, 1) for stage, count in enumerate(channels)
        )
        self.tie, self.pairwise = settings.tie, settings.pairwise

    def forward(self, faces: Tensor, targets: Tensor, *inner: Tensor) -> Tensor:
        """Return the loss. `inner` alternates the teacher's maps and their cells' weights.

        With a tie, neighbours are one face twice.
        """
        maps = self.network.maps(faces) if inner else []
        embeddings = self.network.embed(maps[-1]) if inner else self.network(faces)
        read = [reader(own) for reader, own in zip(self.readers, maps, strict=False)]
        with torch.autocast(faces.device.type, enabled=False):
            if self.head is None:
                loss = 1 - functional.cosine_similarity(embeddings, targets).mean()
            else:
                loss = self.head.loss(embeddings, targets)
            for ours, theirs, weights in zip(read, inner[0::2], inner[1::2], strict=True):
                errors = (ours - theirs).square().mean(1, keepdim=True)
                loss = loss + (errors * weights).mean() / len(read)
            if self.pairwise:
                ours, theirs = _likeness(embeddings), _likeness(targets)
                loss = loss + self.pairwise * (ours - theirs).square().sum() / theirs.square().sum()
            if self.tie:
                alike = functional.cosine_similarity(embeddings[0::2], embeddings[1::2])
                loss = loss + self.tie * (1 - alike.mean())
        return loss

    def score(self, faces: Tensor, targets: Tensor, *_: Tensor) -> Tensor:
        """Return, for each face, 100 if it is recognised or 0; with a teacher, the cosine."""
        embeddings = self.network(faces)
        with torch.autocast(faces.device.type, enabled=False):
            if self.head is None:
                return functional.cosine_similarity(embeddings, targets)
            return 100.0 * (self.head(embeddings).argmax(1) == targets)


def _likeness(embeddings: Tensor) -> Tensor:
    """Return the cosine of each pair of different faces, once."""
    units = functional.normalize(embeddings)
    return (units @ units.T).triu(1)
