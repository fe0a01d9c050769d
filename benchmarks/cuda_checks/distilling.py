"""Learning from a teacher that runs beside the student, and CUDA graphs."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from cuda_checks.common import SMALL, Skip, close, use_half, used
from cuda_checks.scoring import write_iresnet, write_openvino
from cuda_checks.training import embeddings, fit, learn

WHOLE = replace(SMALL, crop=None)
LIVE: dict[str, Any] = {
    "architecture": replace(WHOLE, resample=96, flatten=True),
    "inner_maps": 1,
    "blend": 0.5,
    "pairwise": 0.1,
    "optimizer": "muon",
}


def write_checkpoint(path: str) -> str:
    """Write an untrained network that sees the whole face, and so shows its inner maps."""
    import torch

    from maskgen.models.cbam import checkpoint
    from maskgen.models.cbam.network import Network

    torch.manual_seed(0)
    checkpoint.save(Path(path), Network(WHOLE), {"steps": 1})
    return path


def distil(suffix: str, device: str, half: str | None = None) -> str:
    if (suffix, device) == ("xml", "cpu"):
        raise Skip("it needs a GPU")
    if half:
        use_half(half)
    write = {"safetensors": write_checkpoint, "pth": write_iresnet, "xml": write_openvino}[suffix]
    return learn(device, teacher=write(f"teacher.{suffix}"), **LIVE)


def graphs(device: str) -> str:
    """Replayed steps give the weights that ordinary steps do, with a head and with a teacher."""
    if device == "cpu":
        raise Skip("it needs a GPU")
    import torch

    from maskgen.models.device import without_tf32

    torch.backends.cudnn.deterministic = True
    live, notes = LIVE | {"teacher": write_checkpoint("teacher.safetensors")}, []
    replay = torch.cuda.CUDAGraph.replay
    for name, changes in ("head", {}), ("teacher", live):
        changes = changes | {"epochs": 2, "optimizer": "sgd", "mixed_precision": False}
        with without_tf32():
            with patch("torch.cuda.CUDAGraph.replay", autospec=True, side_effect=replay) as spy:
                fit(device, name, **changes)
            with patch("maskgen.recognition.training.loop.Replay", lambda work: work):
                fit(device, "eager-" + name, **changes)
        assert spy.called, "no step was replayed"
        notes.append(f"{name} {close(embeddings(name), embeddings('eager-' + name), 1e-2)}")
    used(device)
    return ", ".join(notes)
