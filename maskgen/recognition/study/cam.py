"""Class activation maps: which parts of a face make up its embedding."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from maskgen.images import Image
from maskgen.models.cbam.checkpoint_file import cell_centres
from maskgen.models.cbam.inference import as_batch
from maskgen.models.cbam.network import Network


def activation_map(network: Network, face: Image, stage: int = 4) -> NDArray[np.float32]:
    """Return the (h, w) map of one aligned face at a stage from 1 to 4.

    The class is the face's own embedding, so the person need not be one from the training set.
    At stage 4 this is CAM: each cell holds its term of the class score. At earlier, finer stages
    a cell holds its features times their gradient, which is the same thing to first order.
    """
    kept: list[torch.Tensor] = []
    hook = network.stages()[stage - 1].register_forward_hook(lambda _, __, out: kept.append(out))
    try:
        with torch.enable_grad():
            batch = as_batch(torch.tensor(face[None]), network.scale.device).float()
            embedding = network(batch.requires_grad_())[0]
            score = embedding @ torch.nn.functional.normalize(embedding.detach(), dim=0)
            (gradient,) = torch.autograd.grad(score, kept[0])
    finally:
        hook.remove()
    return (gradient * kept[0].detach()).sum(1)[0].cpu().numpy()


def overlay(network: Network, face: Image, stage: int = 4, zoom: int = 2) -> Image:
    """Return the face, enlarged, under its map. What the network never sees is dimmed."""
    cells = activation_map(network, face, stage)
    picture = cv2.resize(face, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    window = tuple(slice(s.start * zoom, s.stop * zoom) for s in (network.rows, network.columns))
    seen = picture[window]
    # Stretching the map to fit would shift its cells from their centres.
    columns, rows = cell_centres(network.architecture, stage)
    stride = 2 ** (stage + 1) * seen.shape[1] / network.size[1]
    left, top = columns[0] - network.columns.start, rows[0] - network.rows.start
    matrix = np.array(
        [[stride, 0, (left + 0.5) * zoom - 0.5], [0, stride, (top + 0.5) * zoom - 0.5]]
    )
    heat = cv2.warpAffine(
        cells, matrix, seen.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    levels = cv2.normalize(heat, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    result = picture // 3
    result[window] = seen // 2 + cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] // 2
    return result
