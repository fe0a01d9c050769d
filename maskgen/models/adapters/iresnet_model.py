"""The IResNet weights that insightface's arcface_torch saves, as an `Embedder`.

The depth and the widths follow from the tensors' names and shapes, so one function runs them all.
"""

from collections.abc import Mapping
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from maskgen.errors import MaskgenError, require
from maskgen.models.adapters.inner_maps import traced
from maskgen.models.adapters.network_input import Array, wrap_network
from maskgen.models.cbam.checkpoint_file import read_tensors
from maskgen.models.device import pick_device, without_tf32
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing

torch = require("torch", extra="torch")
functional = torch.nn.functional

_MARK = "layer1.0.prelu.weight"
_ADVICE = "export other models to ONNX or .pt2"


def load_iresnet(path: Path, device: str, overrides: Preprocessing) -> Embedder:
    """Load a backbone's state, alone or inside a training checkpoint."""
    target = pick_device(device)
    weights = _backbone(_read(path))
    if not weights:
        raise MaskgenError(
            f"{path} was not written by maskgen train, and holds no IResNet as arcface_torch "
            f"saves it: {_ADVICE}"
        )
    try:
        network = _Network({name: w.to(target, torch.float32) for name, w in weights.items()})
        network.run(torch.zeros(1, 3, 112, 112).numpy())
    except (KeyError, RuntimeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise MaskgenError(f"{path} is not a whole IResNet ({cause}): {_ADVICE}") from error
    if unused := sorted(network.unused):  # as of attention blocks: the scores would be wrong
        raise MaskgenError(
            f"{path} has layers that an IResNet lacks, such as {unused[0]}: {_ADVICE}"
        )
    steps = overrides.over(mean=127.5, std=127.5)
    layers = partial(traced, network.forward)
    return wrap_network(path, network.run, (None, 3, 112, 112), steps, str(target), layers=layers)


def _read(path: Path) -> object:
    if path.suffix.lower() == ".safetensors":
        return read_tensors(path, "pt")[0]
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle raises almost anything
        raise MaskgenError(
            f"{path} is damaged, is in the format of torch before 1.6, or holds more than tensors, "
            f"and no code from a file is run: save the state_dict() of an IResNet, and {_ADVICE}"
        ) from error


def _backbone(state: object) -> dict[str, Any]:
    """Return the tensors without the prefix, such as `module.`, that a wrapper gave them."""
    top = state if isinstance(state, Mapping) else {}
    for tensors in (top, *(value for value in top.values() if isinstance(value, Mapping))):
        names = [str(name) for name, value in tensors.items() if torch.is_tensor(value)]
        for prefix in (name.removesuffix(_MARK) for name in names if name.endswith(_MARK)):
            own = (n for n in names if n.startswith(prefix) and "num_batches_tracked" not in n)
            return {name.removeprefix(prefix): tensors[name] for name in own}
    return {}


class _Network:
    def __init__(self, weights: dict[str, Any]) -> None:
        self._weights, self.unused = weights, set(weights)

    def run(self, batch: Array) -> Array:
        with torch.inference_mode(), without_tf32():
            x = torch.from_numpy(batch).to(self._get(_MARK).device)
            return self.forward(x).cpu().numpy()

    def forward(self, x: Any) -> Any:
        x = functional.prelu(self._norm(self._conv(x, "conv1"), "bn1"), self._get("prelu.weight"))
        for stage in range(1, 5):
            blocks = (f"layer{stage}.{number}" for number in count())
            for block in takewhile(lambda b: f"{b}.conv1.weight" in self._weights, blocks):
                x = self._block(x, block, halves=block.endswith(".0"))
        x = self._norm(x, "bn2").flatten(1)
        x = functional.linear(x, self._get("fc.weight"), self._get("fc.bias"))
        return self._norm(x, "features")

    def _block(self, x: Any, name: str, halves: bool) -> Any:
        y = self._norm(self._conv(self._norm(x, f"{name}.bn1"), f"{name}.conv1"), f"{name}.bn2")
        y = functional.prelu(y, self._get(f"{name}.prelu.weight"))
        y = self._norm(self._conv(y, f"{name}.conv2", 1 + halves), f"{name}.bn3")
        if halves:
            x = self._norm(self._conv(x, f"{name}.downsample.0", 2), f"{name}.downsample.1")
        return x + y

    def _conv(self, x: Any, name: str, stride: int = 1) -> Any:
        kernel = self._get(f"{name}.weight")
        return functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)

    def _norm(self, x: Any, name: str) -> Any:
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(self._get(f"{name}.{part}") for part in parts))

    def _get(self, name: str) -> Any:
        self.unused.discard(name)
        return self._weights[name]
