"""Classification heads, which turn embeddings into one logit per person, and into a loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

SCALE = 64.0
MARGINS = {"cosface": 0.35, "arcface": 0.5, "curricularface": 0.5}
CURRICULUM_MOMENTUM = 0.99
SFACE_SLOPE, SFACE_NEAR, SFACE_FAR = 80.0, 0.9, 1.2  # the paper's k, a and b


class Head(nn.Module):
    """One of `HEADS`. A margin applies only when labels are given."""

    curriculum: Tensor
    """CurricularFace's t: the running mean of the cosine between a face and its own person."""

    def __init__(self, kind: str, embedding: int, people: int) -> None:
        super().__init__()
        self.kind = kind
        self.linear = nn.Linear(embedding, people, bias=kind == "softmax")
        if kind == "curricularface":
            self.register_buffer("curriculum", torch.zeros(()))

    def forward(self, embeddings: Tensor, labels: Tensor | None = None) -> Tensor:
        if self.kind == "softmax":
            return self.linear(embeddings)
        cosines = functional.normalize(embeddings) @ functional.normalize(self.linear.weight).T
        if labels is None or self.kind not in MARGINS:
            return SCALE * cosines
        own = cosines.gather(1, labels[:, None])
        lowered = self._with_margin(own)
        if self.kind == "curricularface":
            if self.training:
                self.curriculum.lerp_(own.detach().mean(), 1 - CURRICULUM_MOMENTUM)
            cosines = torch.where(cosines > lowered, cosines * (self.curriculum + cosines), cosines)
        return SCALE * cosines.scatter(1, labels[:, None], lowered)

    def loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss of a batch."""
        logits = self(embeddings, labels)
        if self.kind != "sface":
            return functional.cross_entropy(logits, labels)
        # No softmax: a face is pulled toward its person until near, and off each other until far.
        angles, own = _angle(logits.detach() / SCALE), labels[:, None]
        pull = torch.sigmoid(SFACE_SLOPE * (angles.gather(1, own) - SFACE_NEAR))
        push = torch.sigmoid(SFACE_SLOPE * (SFACE_FAR - angles))
        return (push.scatter(1, own, -pull) * logits).sum(1).mean()

    def _with_margin(self, cosine: Tensor) -> Tensor:
        margin = MARGINS[self.kind]
        if self.kind == "cosface":
            return cosine - margin
        angle = _angle(cosine) + margin
        if self.kind == "curricularface":  # as its authors go on where the cosine would rise again
            return torch.where(angle < math.pi, angle.cos(), cosine - margin * math.sin(margin))
        # The margin costs most near a right angle, and that cost is held from there on. If it fell
        # again, a young network would escape it by pointing every face away from every person.
        held = cosine - 2 * math.sin(margin / 2)
        return torch.where(angle < (math.pi + margin) / 2, angle.cos(), held)


def _angle(cosine: Tensor) -> Tensor:
    return cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos()
