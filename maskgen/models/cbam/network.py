"""A ResNet50 with an attention slot, from aligned faces to embeddings."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from maskgen.errors import MaskgenError, require
from maskgen.models.cbam.architecture import Architecture
from maskgen.models.cbam.attention import BAM, CBAM, SE, Attention
from maskgen.models.cbam.checkpoint_file import cell_centres, input_size, window

IMAGENET_REPOSITORY = "timm/resnet50.a1_in1k"
IMAGENET_REVISION = "767268603ca0cb0bfe326fa87277f19c419566ef"
MEAN = (123.675, 116.28, 103.53)  # ImageNet's, for pixels from 0 to 255
STD = (58.395, 57.12, 57.375)
_WEIGHT, _GAIN = 0.04, 0.4  # the usual sizes of a convolution's weights and of a block's last scale


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class Block(nn.Module):
    """A bottleneck. Attention refines the residual before the input is added to it."""

    def __init__(self, inputs: int, width: int, stride: int, attention: str) -> None:
        super().__init__()
        outputs = 4 * width
        self.conv1, self.bn1 = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        nn.init.zeros_(self.bn3.weight)  # a block starts as its shortcut: stable at a rate of 0.1
        kind = {"cbam": CBAM, "se": SE}.get(attention)
        self.attention: Attention = kind(outputs) if kind else Attention()
        self.downsample = nn.Sequential()
        if inputs != outputs or stride != 1:
            self.downsample.extend([_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)])

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn1(self.conv1(features)).relu_()
        residual = self.bn2(self.conv2(residual)).relu_()
        residual = self.attention(self.bn3(self.conv3(residual)))
        shortcut = self.downsample(features)
        # In training, adding in place to a view would make autograd copy the whole gradient.
        return (residual + shortcut if torch.is_grad_enabled() else residual.add_(shortcut)).relu_()


class Network(nn.Module):
    """Maps (N, 3, 112, 112) RGB faces, from 0 to 255, to (N, embedding).

    The network crops and normalises its own input, so neither can be forgotten. The layers that
    it shares with a plain ResNet50 have the names that torchvision and timm give them.
    """

    scale: Tensor
    shift: Tensor

    def __init__(
        self,
        architecture: Architecture,
        mean: tuple[float, ...] = MEAN,
        std: tuple[float, ...] = STD,
    ) -> None:
        super().__init__()
        self.architecture, self.mean, self.std = architecture, mean, std
        self.rows, self.columns = window(architecture)
        self.size = input_size(architecture)
        width = architecture.width
        scale = 1 / torch.tensor(std, device="cpu").view(1, 3, 1, 1)
        shift = -torch.tensor(mean, device="cpu").view(1, 3, 1, 1) * scale
        self.register_buffer("scale", scale, persistent=False)
        self.register_buffer("shift", shift, persistent=False)
        self.conv1, self.bn1 = _conv(3, width, 7, 2), nn.BatchNorm2d(width)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.between = nn.ModuleList()  # BAM goes between the stages, as its authors have it
        channels = width
        for stage, depth in enumerate(architecture.depths):
            bam = architecture.attention == "bam" and stage > 0
            self.between.append(BAM(channels) if bam else Attention())
            blocks = nn.Sequential()
            for index in range(depth):
                stride = 2 if stage and not index else 1
                blocks.append(Block(channels, width << stage, stride, architecture.attention))
                channels = 4 * width << stage
            self.add_module(f"layer{stage + 1}", blocks)
        if architecture.flatten:
            channels *= math.prod(map(len, cell_centres(architecture, 4)))
        self.embedding = nn.Sequential(
            nn.Linear(channels, architecture.embedding, bias=False),
            nn.BatchNorm1d(architecture.embedding),
        )

    def stages(self) -> list[nn.Sequential]:
        """Return the four runs of blocks."""
        return [getattr(self, f"layer{stage}") for stage in (1, 2, 3, 4)]

    def prepare(self, faces: Tensor) -> Tensor:
        """Crop, normalise and resize."""
        inputs = faces[:, :, self.rows, self.columns].float() * self.scale + self.shift
        if self.architecture.resample:
            return nn.functional.interpolate(inputs, self.size, mode="bilinear")
        return inputs

    def maps(self, faces: Tensor) -> list[Tensor]:
        """Return the output of each stage."""
        inputs = self.prepare(faces).to(self.conv1.weight.dtype)
        maps = [self.pool(self.bn1(self.conv1(inputs)).relu_())]
        for attention, stage in zip(self.between, self.stages(), strict=True):
            maps.append(stage(attention(maps[-1])))
        return maps[1:]

    def embed(self, features: Tensor) -> Tensor:
        """Return the embeddings for the last stage's output."""
        with torch.autocast(features.device.type, enabled=False):
            # Pooled as (N, H, W, C), or the gradient would run back in the slower memory layout.
            cells = features.permute(0, 2, 3, 1).float()
            flat = self.architecture.flatten
            return self.embedding(cells.flatten(1) if flat else cells.mean((1, 2)))

    def forward(self, faces: Tensor) -> Tensor:
        return self.embed(self.maps(faces)[-1])

    @torch.no_grad()
    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take timm's weights, and start out computing its features, up to one factor."""
        self.take_plain(weights)
        self._shrink()

    @torch.no_grad()
    def take_plain(self, weights: dict[str, Tensor]) -> None:
        """Take a plain ResNet's weights, and start out computing its features.

        Random gates would scramble those features. So every gate starts flat, and the layer
        beside it makes up for its constant factor.
        """
        own = self.state_dict()
        for name, tensor in own.items():
            if ".attention." in name or name.startswith(("between.", "embedding.")):
                continue
            if name in weights and weights[name].shape == tensor.shape:
                tensor.copy_(weights[name])
            elif not name.endswith("num_batches_tracked"):
                raise MaskgenError(f"it has no {name} of shape {tuple(tensor.shape)}")
        for attention, stage in zip(self.between, self.stages(), strict=True):
            assert isinstance(attention, Attention)
            factor = attention.flatten()
            for name in "0.conv1.weight", "0.downsample.0.weight":
                stage.get_parameter(name).div_(factor)
        for block in self.modules():
            if isinstance(block, Block):
                factor = block.attention.flatten()
                block.bn3.weight.div_(factor)
                block.bn3.bias.div_(factor)

    def _shrink(self) -> None:
        """Bring weights and features down to the sizes for which usual learning rates are meant.

        timm's are ten times as large. Its convolutions would hardly learn, and its features would
        drive the gates to 0 or 1 for good. The batch norms make up for every change.
        """
        blocks = [block for stage in self.stages() for block in stage if isinstance(block, Block)]
        gain = max(float(torch.cat([b.bn3.weight for b in blocks]).abs().mean()) / _GAIN, 1)
        _shrink_layer(self.conv1, self.bn1)
        for number, block in enumerate(blocks):
            entering = gain if number else 1
            _shrink_layer(block.conv1, block.bn1, entering)
            _shrink_layer(block.conv2, block.bn2)
            _shrink_layer(block.conv3, block.bn3, leaving=gain)
            if len(block.downsample):
                _shrink_layer(block.downsample[0], block.downsample[1], entering, gain)


def _shrink_layer(conv: Any, norm: Any, entering: float = 1, leaving: float = 1) -> None:
    """Shrink a convolution whose input has been divided by `entering`, and divide its output."""
    factor = max(float(conv.weight.std()) / _WEIGHT, 1)
    conv.weight /= factor
    norm.running_mean /= factor * entering
    norm.running_var.add_(norm.eps).div_((factor * entering) ** 2).sub_(norm.eps).clamp_(min=0)
    norm.weight /= leaving
    norm.bias /= leaving


def imagenet_weights() -> Path:
    """Return the file of the ImageNet start, downloading it (100 MB) the first time."""
    hub = require("huggingface_hub", extra="torch")
    try:
        name = "model.safetensors"
        return Path(hub.hf_hub_download(IMAGENET_REPOSITORY, name, revision=IMAGENET_REVISION))
    except Exception as error:  # the hub raises its HTTP client's errors as well as its own
        raise MaskgenError(
            f"cannot download {IMAGENET_REPOSITORY} ({type(error).__name__}): fetch its "
            "model.safetensors from Hugging Face elsewhere, and give that file to --init"
        ) from error
