"""Make new faces from the faces of a batch. A teacher can say who anyone is, real or not."""

import torch
from torch import Tensor
from torch.nn import functional

from maskgen.faces.landmarks import NOSE_TIP

_REACH = 7.0  # how far a landmark pulls the pixels around it
_CELLS = 28  # the pull is computed on a grid of this side
_NEW_PRINTS, _FILLED = 0.25, 0.7  # shares of the blended faces


def blend(stack: Tensor, points: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Morph a share of the faces with another in a like pose, more in some parts than in others.

    `stack` is (N, 7, side, side), in floats from 0 to 255: each face as the student sees it, the
    same face bare, and its mask's opacity. `points` is (N, 68, 2). A face keeps its own mask.
    """
    count, side, device = len(stack), stack.shape[-1], stack.device

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator, device=device)

    def enlarged(cells: Tensor) -> Tensor:
        return functional.interpolate(cells, side, mode="bilinear")

    def moved(pictures: Tensor, shifts: Tensor) -> Tensor:
        places = _grid(side, device) + (2 / side) * shifts.permute(0, 2, 3, 1)
        return functional.grid_sample(pictures, places, padding_mode="border", align_corners=False)

    order = (points[:, NOSE_TIP, 0] - points[:, :17, 0].mean(1)).argsort()  # by the head's turn
    partner = torch.cat([order[1:], order[-2:-1]])[order.argsort()]
    chosen = (uniform(1, 1, 1) < share).float()

    nodes = (_grid(_CELLS, device).view(1, -1, 1, 2) + 1) * (side / 2) - 0.5
    pull = (-((nodes - points[:, None]) ** 2).sum(3) / (2 * _REACH**2)).softmax(2)
    flow = enlarged((pull @ (points[partner] - points)).mT.reshape(count, 2, _CELLS, _CELLS))
    towards = chosen * (uniform(1, 1, 1) - 0.3)  # the new shape may also lie beyond the old one
    own = moved(stack, -towards * flow)
    other = moved(stack[partner, 3:6], (1 - towards) * flow)
    skin = stack[:, 3:6, side // 2 : -side // 5, side // 3 : -side // 3].mean((2, 3), True) + 8
    other = (other * (skin / skin[partner])).clamp(max=255)

    parts = uniform(1, 6, 5) - 0.5
    weight = chosen * enlarged(4 * (parts + parts.flip(3)) + 3 * uniform(1, 1, 1) - 2).sigmoid()
    seen, bare, opacity = own.split(3, 1)
    cover = opacity / 255
    seen = seen.lerp(other, weight * (1 - cover))
    bare = bare.lerp(other, weight)

    # Another picture, upside down, stands in for prints that the student has never met, and for
    # whatever lay beyond the photo's edge, where a crop is black.
    clutter = enlarged(stack[:, 3:6, side // 3 :, side // 4 : -side // 4].flip(0, 2))
    prints = (clutter.roll(1, 1) * (0.5 + uniform(3, 1, 1))).clamp(max=255)
    printed = chosen * (uniform(1, 1, 1) < _NEW_PRINTS) * uniform(1, 1, 1).sqrt()
    black = functional.avg_pool2d(bare.amax(1, keepdim=True), 3, 1, 1) < 3
    beyond = functional.max_pool2d(black * chosen * (uniform(1, 1, 1) < _FILLED), 5, 1, 2)
    seen = seen.lerp(prints, cover * printed).lerp(clutter, beyond * (1 - cover))
    return torch.cat([seen, bare, opacity], 1)


def _grid(side: int, device: torch.device) -> Tensor:
    """Return (side, side, 2): the cells' centres as x and y, from -1 to 1."""
    steps = (torch.arange(side, device=device) + 0.5) * (2 / side) - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
