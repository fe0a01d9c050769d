"""Start a network from a trained one that has another attention, crop or pooling."""

import torch
from torch import Tensor, nn

from maskgen.faces import find_face
from maskgen.faces.align import align
from maskgen.images import read_image, sample_portrait
from maskgen.models.cbam.architecture import Architecture
from maskgen.models.cbam.attention import Attention
from maskgen.models.cbam.checkpoint_file import cell_centres
from maskgen.models.cbam.network import Block, Network


@torch.no_grad()
def transfer(earlier: Network, network: Network) -> None:
    """Make `network` compute what `earlier` does, as nearly as it can. `earlier` is used up."""
    old, new = earlier.architecture, network.architecture
    if old.embedding == new.embedding:
        linear = earlier.get_parameter("embedding.0.weight")
        linear.data = _regrid(linear, old, new)
        network.embedding.load_state_dict(earlier.embedding.state_dict())
    earlier.embedding = network.embedding
    if old.attention == new.attention:
        network.load_state_dict(earlier.state_dict())
    else:
        _fold_gates(earlier)
        network.take_plain(earlier.state_dict())


def _regrid(weight: Tensor, old: Architecture, new: Architecture) -> Tensor:
    """Give each cell of the new last map the weights of the nearest old one."""
    (x, y), (new_x, new_y) = (map(torch.tensor, cell_centres(each, 4)) for each in (old, new))
    if not old.flatten:
        count = len(new_x) * len(new_y) if new.flatten else 1
        return weight.repeat(1, count) / count
    cells = weight.view(len(weight), len(y), len(x), -1)
    cells = cells[:, (new_y[:, None] - y).abs().argmin(1)]
    cells = cells[:, :, (new_x[:, None] - x).abs().argmin(1)]
    return cells.flatten(1) if new.flatten else cells.sum((1, 2))


def _fold_gates(network: Network) -> None:
    """Move each gate's usual factor for each channel, as seen on one face, into a layer by it."""
    factors: dict[nn.Module, Tensor] = {}

    def measure(gate: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        after, before = ((maps * inputs[0]).sum((0, 2, 3)) + 1e-12 for maps in (output, inputs[0]))
        factors[gate] = after / before

    for gate in network.modules():
        if isinstance(gate, Attention):
            gate.register_forward_hook(measure)
    photo = read_image(sample_portrait())
    face = find_face(photo)
    assert face is not None
    network.maps(torch.tensor(align(photo, face.five_points)).permute(2, 0, 1)[None])
    for gate, stage in zip(network.between, network.stages(), strict=True):
        for name in "0.conv1.weight", "0.downsample.0.weight":
            stage.get_parameter(name).mul_(factors[gate][:, None, None])
    for block in network.modules():
        if isinstance(block, Block):
            block.bn3.weight.mul_(factors[block.attention])
            block.bn3.bias.mul_(factors[block.attention])
