"""Checkpoints: one safetensors file that describes the network in it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from maskgen.benchmark.embedder import Embedder
from maskgen.errors import MaskgenError, require
from maskgen.files import write_bytes

require("torch", extra="torch")
require("safetensors", extra="torch")

import safetensors.torch  # noqa: E402
import torch  # noqa: E402

from maskgen.recognition.device import pick_device  # noqa: E402
from maskgen.recognition.inference import Scorer  # noqa: E402
from maskgen.recognition.network import Network, imagenet_weights  # noqa: E402
from maskgen.recognition.settings import SIZE, Architecture  # noqa: E402

FORMAT = 1
STEP = ":step"  # the suffix of the tensor that holds a quantised weight's step for each row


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


def _read(path: Path) -> tuple[dict[str, torch.Tensor], str | None]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            return {n: file.get_tensor(n) for n in names}, (file.metadata() or {}).get("maskgen")
    except (OSError, safetensors.SafetensorError) as error:
        raise MaskgenError(f"{path} is not a whole safetensors file: {error}") from error


def load(path: Path) -> tuple[Network, dict[str, Any]]:
    """Return a checkpoint's network, in evaluation mode, and the record of its training."""
    tensors, text = _read(path)
    if text is None:
        raise MaskgenError(
            f"{path} was not written by maskgen train: export other models to ONNX or .pt2"
        )
    return _build(path, tensors, text)


def _build(
    path: Path, tensors: dict[str, torch.Tensor], text: str
) -> tuple[Network, dict[str, Any]]:
    try:
        description = json.loads(text)
        if description["format"] > FORMAT:
            raise MaskgenError(f"{path} comes from a newer maskgen: upgrade to read it")
        training, given = description["training"], description["input"]
        if training["steps"] < 1:
            raise MaskgenError(f"{path} holds untrained weights: run maskgen train first")
        for name in [name for name in tensors if name.endswith(STEP)]:
            weight = name.removesuffix(STEP)
            tensors[weight] = tensors[weight] * tensors.pop(name)
        architecture = Architecture(**description["architecture"])
        with torch.device("meta"):  # takes no memory, whatever size the file claims
            network = Network(architecture, tuple(given["mean"]), tuple(given["std"]))
        network.load_state_dict(tensors, assign=True)
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise MaskgenError(f"{path} is a damaged checkpoint: {cause}") from error
    return network.float().eval(), training


def initialise(network: Network, start: str) -> None:
    """Start a network from "imagenet", a ResNet50 in timm's layout, or one of our checkpoints."""
    path = imagenet_weights() if start == "imagenet" else Path(start)
    tensors, text = _read(path)
    if text is None:
        try:
            return network.start_from(tensors)
        except MaskgenError as error:
            raise MaskgenError(f"{path} does not fit this network: {error}") from error
    earlier = _build(path, tensors, text)[0]
    for name in "attention", "width", "depths":
        theirs, ours = (getattr(each.architecture, name) for each in (earlier, network))
        if theirs != ours:
            raise MaskgenError(
                f"{path} does not fit this network: its {name} is {theirs}, not {ours}"
            )
    if earlier.architecture.embedding != network.architecture.embedding:
        earlier.embedding = network.embedding
    network.load_state_dict(earlier.state_dict())


def short_name(path: Path) -> str:
    """Name a checkpoint by its file, or by its run where the file has the usual name."""
    return path.resolve().parent.name if path.stem == "model" else path.stem


def load_embedder(path: Path, device: str = "auto") -> Embedder:
    """Load a checkpoint for scoring."""
    network, training = load(path)
    scorer = Scorer(network, pick_device(device))
    crop = network.architecture.crop
    cut = "uncut" if crop is None else f"cut {crop:g} eye distances below the eyes"
    if any(trim := network.architecture.trim):
        cut += f", less {trim[0]} pixels at the top and {trim[1]} at each side"
    return Embedder(
        scorer,
        name=short_name(path),
        preprocessing=f"{SIZE}×{SIZE} ArcFace alignment, {cut}, RGB, {scorer.precision}",
        note=f"{network.architecture.name} from maskgen train, after {training['steps']:,} steps."
        + ("" if training.get("finished") else " Its training had not finished."),
    )
