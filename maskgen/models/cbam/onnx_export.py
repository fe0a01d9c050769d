"""Write a checkpoint as an ONNX model that other face tools can use as it is."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from maskgen.errors import MaskgenError, require
from maskgen.files import atomic, signature
from maskgen.models.cbam.architecture import SIZE
from maskgen.models.cbam.network import Network


class _Insightface(nn.Module):
    """Takes `(pixels - 127.5) / 127.5`, as insightface's models do."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, faces: Tensor) -> Tensor:
        return self.network(faces * 127.5 + 127.5)


def require_onnx() -> None:
    """Fail now, and not after the training, if the exporter is missing."""
    require("onnx", extra="onnx")
    require("onnxruntime", extra="onnx")
    require("onnxscript", extra="torch")


def export_onnx(network: Network, path: Path) -> None:
    """Write the network, crop included, once ONNX Runtime has given the same embeddings."""
    require_onnx()
    import onnx
    import onnxruntime

    model = _Insightface(network).eval()
    faces = torch.rand(3, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0)) * 2 - 1
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic(path) as temporary, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the exporter's notes on torch's own internals
        torch.onnx.export(
            model,
            (faces[:2],),
            str(temporary),
            input_names=["faces"],
            output_names=["embeddings"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            external_data=False,
            verbose=False,
        )
        signed = onnx.load(temporary)
        signed.doc_string = signature("train")
        onnx.save(signed, temporary)
        session = onnxruntime.InferenceSession(temporary, providers=["CPUExecutionProvider"])
        theirs, ours = session.run(None, {"faces": faces.numpy()})[0], model(faces).numpy()
        if not np.linalg.norm(theirs - ours) <= 1e-3 * np.linalg.norm(ours):
            raise MaskgenError(
                f"{path} was not written, because ONNX Runtime gives other embeddings: "
                "upgrade torch, onnxscript and onnxruntime"
            )
