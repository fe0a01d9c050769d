"""Save and load networks as checkpoints."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from maskgen.errors import MaskgenError, require
from maskgen.files import write_bytes
from maskgen.models.cbam.checkpoint_file import (
    FORMAT,
    STEP,
    as_embedder,
    damaged,
    find,
    read,
    read_tensors,
)
from maskgen.models.embedder import Embedder

require("torch", extra="torch")

import safetensors.torch  # noqa: E402
import torch  # noqa: E402

from maskgen.models.cbam.architecture import SIZE  # noqa: E402
from maskgen.models.cbam.inference import Scorer  # noqa: E402
from maskgen.models.cbam.network import Network, imagenet_weights  # noqa: E402
from maskgen.models.cbam.transfer import transfer  # noqa: E402
from maskgen.models.device import pick_device  # noqa: E402


def save(path: Path, network: Network, training: dict[str, Any], compact: bool = False) -> None:
    """Write a checkpoint. `training` says how it was made, and holds the count of `steps`.

    A compact checkpoint stores its large weights in 8 bits. The first two stages keep 16: they
    are small, and rounding them to 8 would move the embeddings ten times as far as all the rest.
    """
    tensors = {}
    for name, value in network.state_dict().items():
        tensor = value.detach().cpu().contiguous()
        if compact and tensor.ndim > 1 and name.startswith(("layer1", "layer2")):
            tensor = tensor.half()
        elif compact and tensor.ndim > 1 and tensor.numel() > 10_000:
            largest = tensor.abs().amax(tuple(range(1, tensor.ndim)), keepdim=True)
            step = tensors[name + STEP] = largest.clamp(min=1e-30) / 127
            tensor = (tensor / step).round().to(torch.int8)
        tensors[name] = tensor
    description = {
        "format": FORMAT,
        "architecture": asdict(network.architecture),
        "input": {"size": SIZE, "channels": "rgb", "mean": network.mean, "std": network.std},
        "training": training,
    }
    write_bytes(path, safetensors.torch.save(tensors, {"maskgen": json.dumps(description)}))


def load(path: Path) -> tuple[Network, dict[str, Any]]:
    """Return a checkpoint's network, in evaluation mode, and the record of its training."""
    stored = read(path, "pt")
    with damaged(path):
        with torch.device("meta"):  # takes no memory, whatever size the file claims
            network = Network(stored.architecture, stored.mean, stored.std)
        network.load_state_dict(stored.weights, assign=True)
    return network.float().eval(), stored.training


def first_weights(start: str) -> Path:
    """Return the file that `--init` names."""
    return imagenet_weights() if start == "imagenet" else find(start)


def initialise(network: Network, start: str) -> None:
    """Start a network from "imagenet", a ResNet50 in timm's layout, or one of our checkpoints."""
    path = first_weights(start)
    tensors, text = read_tensors(path, "pt")
    if text is None:
        try:
            return network.start_from(tensors)
        except MaskgenError as error:
            raise MaskgenError(f"{path} does not fit this network: {error}") from error
    earlier = load(path)[0]
    for name in "width", "depths":
        theirs, ours = (getattr(each.architecture, name) for each in (earlier, network))
        if theirs != ours:
            raise MaskgenError(
                f"{path} does not fit this network: its {name} is {theirs}, not {ours}. "
                f"Leave out --{name}, or give that value"
            )
    transfer(earlier, network)


def load_embedder(path: Path, device: str = "auto", mixed_precision: bool = False) -> Embedder:
    """Load a checkpoint for scoring."""
    network, training = load(path)
    scorer = Scorer(network, pick_device(device), mixed_precision)
    model = as_embedder(scorer, path, network.architecture, training, scorer.precision)
    whole = (network.rows, network.columns) == (slice(0, SIZE),) * 2
    return replace(model, layers=partial(scorer.layers, inner=whole))
