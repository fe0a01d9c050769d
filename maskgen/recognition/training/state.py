"""`state.pt`: all that a run needs to go on, on this device or another."""

import io
import pickle
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from maskgen.errors import MaskgenError
from maskgen.files import write_bytes

_DAMAGE = OSError, EOFError, RuntimeError, KeyError, ValueError, TypeError, pickle.PickleError


def save_state(path: Path, parts: Mapping[str, Any], history: Any) -> None:
    """Write the `state_dict` of each part, and the history."""
    state = {name: part.state_dict() for name, part in parts.items()}
    # Given a file, torch hides a failed write behind an error of its own.
    torch.save(state | {"history": asdict(history)}, buffer := io.BytesIO())
    write_bytes(path, buffer.getvalue())


def load_state[Record](
    path: Path, parts: Mapping[str, Any], history: Callable[..., Record]
) -> Record:
    """Restore each part, and return the history."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        for saved in state["optimizer"]["param_groups"]:
            if not parts["optimizer"].defaults.get("fused"):  # though the earlier device's was
                saved["fused"] = None
        for name, part in parts.items():
            if state[name]:  # an idle gradient scaler has none
                part.load_state_dict(state[name])
        return history(**state["history"])
    except _DAMAGE as error:
        raise MaskgenError(f"{path} is damaged: delete it to train from the start") from error
