"""The Muon optimiser (Jordan et al., 2024)."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_ADAM_SHARE = 0.2  # of the learning rate


class Muon(torch.optim.Optimizer):
    """Momentum, with each of the `matrices` stepping in an orthogonal direction.

    The `rest` follow Adam, without decay. torch's own Muon takes no convolutions, and works in
    bf16, which most CPUs only emulate.

    Orthogonalising costs more the longer a matrix's shorter side is. So where a `batch` has fewer
    faces than that side, the matrix adds up several gradients and then takes a longer step.
    """

    def __init__(
        self,
        matrices: Iterable[Tensor],
        rest: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        momentum: float,
        batch: int,
    ) -> None:
        self.batch = batch
        groups = [{"params": list(matrices)}, {"params": list(rest)}]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        matrices, rest = self.param_groups
        self._step_matrices(matrices)
        weights = [weight for weight in rest["params"] if weight.grad is not None]
        for weight in weights:
            if not self.state[weight]:
                means = {name: torch.zeros_like(weight) for name in ("mean", "square")}
                self.state[weight] = means | {"step": torch.zeros(())}
        mean, square, steps = (
            [self.state[w][n] for w in weights] for n in ("mean", "square", "step")
        )
        adamw(
            weights, [w.grad for w in weights], mean, square, [], steps, amsgrad=False, beta1=0.9,
            beta2=0.98, lr=_ADAM_SHARE * rest["lr"], weight_decay=0, eps=1e-8, maximize=False,
        )  # fmt: skip

    def _step_matrices(self, group: dict[str, Any]) -> None:
        alike = defaultdict(list)  # a GPU does all the matrices of one shape at once
        for weight in group["params"]:
            if weight.grad is not None:
                alike[weight.shape].append(weight)
        for weights in alike.values():
            gradients, state = torch.stack([w.grad for w in weights]), self.state[weights[0]]
            if "mean" not in state:
                state["mean"] = torch.zeros_like(gradients)
            period = math.ceil(min(len(weights[0]), weights[0][0].numel()) / self.batch)
            if "sum" in state:
                gradients += state.pop("sum")
            state["count"] = state.get("count", 0) + 1
            if state["count"] % period:
                state["sum"] = gradients
                continue
            state["mean"].lerp_(gradients, 1 - group["momentum"])
            steps = orthogonal(gradients.lerp(state["mean"], group["momentum"]).flatten(2))
            moved = torch.stack(weights).mul_((1 - group["lr"] * group["weight_decay"]) ** period)
            moved.sub_(steps.reshape(moved.shape), alpha=group["lr"] * math.sqrt(period))
            torch._foreach_copy_(weights, moved.unbind())


def orthogonal(matrices: Tensor) -> Tensor:
    """Bring the singular values of (N, rows, columns) near 1, by Newton and Schulz's iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT).mT
    result = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-9)
    result = result.bfloat16() if result.is_cuda else result
    for _ in range(4):
        gram = result @ result.mT
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        result = torch.baddbmm(result, factor, result, beta=3.4445)
    return result.to(matrices.dtype)
