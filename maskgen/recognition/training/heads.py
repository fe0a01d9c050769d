"""Classification heads, which turn embeddings into one logit per person."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

SCALE = 64.0
MARGINS = {"cosface": 0.35, "arcface": 0.5}


class Head(nn.Module):
    """A softmax, CosFace or ArcFace head. The margin applies only when labels are given."""

    def __init__(self, kind: str, embedding: int, people: int) -> None:
        super().__init__()
        self.kind = kind
        self.linear = nn.Linear(embedding, people, bias=kind == "softmax")

    def forward(self, embeddings: Tensor, labels: Tensor | None = None) -> Tensor:
        if self.kind == "softmax":
            return self.linear(embeddings)
        cosines = functional.normalize(embeddings) @ functional.normalize(self.linear.weight).T
        if labels is not None:
            own = labels[:, None]
            cosines = cosines.scatter(1, own, self._with_margin(cosines.gather(1, own)))
        return SCALE * cosines

    def _with_margin(self, cosine: Tensor) -> Tensor:
        margin = MARGINS[self.kind]
        if self.kind == "cosface":
            return cosine - margin
        angle = cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos() + margin
        # The margin costs most near a right angle, and that cost is held from there on. If it fell
        # again, a young network would escape it by pointing every face away from every person.
        held = cosine - 2 * math.sin(margin / 2)
        return torch.where(angle < (math.pi + margin) / 2, angle.cos(), held)
