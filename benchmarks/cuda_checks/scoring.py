"""Each kind of model, on the device and on the CPU."""

import os
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

from cuda_checks.common import (
    SMALL,
    Skip,
    close,
    faces,
    need,
    use_half,
    used,
)
from maskgen import find_face, read_image, recognition, sample_portrait


def score(spec: str | Path, device: str, tolerance: float = 1e-4, half: bool = False) -> str:
    """Compare a model's embeddings with those that it gives on the CPU in 32 bits."""
    model, exact = (
        recognition.load_model(spec, where, mixed_precision=mixed)
        for where, mixed in ((device, half), ("cpu", False))
    )
    batch = np.stack([cv2.resize(face, model.size) for face in faces()])
    note = close(model(batch), exact(batch), tolerance)
    if not str(spec).endswith(".onnx"):
        used(device)
    return note


def reference() -> Any:
    from maskgen.models.cbam import checkpoint, checkpoint_file

    return checkpoint.load(checkpoint_file.REFERENCE_FILE)[0]


def auto(device: str) -> str:
    import torch

    from maskgen.models.device import pick_device

    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    assert pick_device("auto").type == device
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    return f"{name}, {torch.cuda.device_count()} GPUs, torch {torch.__version__}"


def score_half(name: str, tolerance: float, device: str) -> str:
    use_half(name)
    return score("reference", device, tolerance, half=True)


def score_pt2(device: str) -> str:
    import torch

    from maskgen.models.cbam.network import Block

    network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8), Block(8, 4, 2, "cbam")).eval()
    torch.nn.init.ones_(network[1].bn3.weight)
    example, shapes = torch.zeros(2, 3, 112, 112), ({0: torch.export.Dim.DYNAMIC},)
    torch.export.save(torch.export.export(network, (example,), dynamic_shapes=shapes), "m.pt2")
    return score("m.pt2", device)


def write_iresnet(path: str, width: int = 16) -> str:
    """Write a random IResNet with one block in each stage, under arcface_torch's names."""
    import torch

    torch.manual_seed(0)
    shapes = {"conv1": (width, 3, 3, 3), "prelu": (width,), "fc": (32, 49 * width)}
    norms = {"bn1": width, "bn2": width, "features": 32}
    for block in (f"layer{stage}.0." for stage in (1, 2, 3, 4)):
        shapes |= {block + name: (width, width, 3, 3) for name in ("conv1", "conv2")}
        shapes |= {block + "prelu": (width,), block + "downsample.0": (width, width, 1, 1)}
        norms |= {block + name: width for name in ("bn1", "bn2", "bn3", "downsample.1")}
    state = {
        f"{name}.weight": torch.randn(shape) / np.prod(shape[1:] or 16) ** 0.5
        for name, shape in shapes.items()
    }
    for name, size in norms.items():
        state |= {f"{name}.{part}": torch.rand(size) + 0.5 for part in ("weight", "running_var")}
        state |= {f"{name}.{part}": torch.randn(size) / 100 for part in ("bias", "running_mean")}
    torch.save(state | {"fc.bias": torch.zeros(32)}, path)
    return path


def write_openvino(path: str) -> str:
    """Write a random network of three residual blocks, in OpenVINO's format but without it."""
    rng, layers, edges, weights = np.random.default_rng(0), [], [], bytearray()

    def add(kind: str, data: str = "", *inputs: int) -> int:
        number = len(layers)
        layers.append(f'<layer id="{number}" type="{kind}"><data {data}/></layer>')
        for port, source in enumerate(inputs):
            edges.append(f'<edge from-layer="{source}" to-layer="{number}" to-port="{port}"/>')
        return number

    def convolve(maps: int, inputs: int, side: int) -> int:
        kernel = rng.normal(0, inputs**-0.5 / side, (8, inputs, side, side))
        data = f'element_type="f32" shape="8,{inputs},{side},{side}" offset="{len(weights)}"'
        weights.extend(kernel.astype("<f4").tobytes())
        sliding = f'strides="{side},{side}" dilations="1,1" pads_begin="0,0" pads_end="0,0"'
        return add("Convolution", sliding, maps, add("Const", data))

    maps = add("Parameter", 'shape="1,3,112,112"')
    for inputs, side in (3, 4), (8, 2), (8, 2):
        maps = convolve(maps, inputs, side)
        maps = add("Add", "", maps, add("ReLU", "", convolve(maps, 8, 1)))
    add("Result", "", convolve(maps, 8, 7))
    text = f"<net><layers>{''.join(layers)}</layers><edges>{''.join(edges)}</edges></net>"
    Path(path).write_text(text)
    Path(path).with_suffix(".bin").write_bytes(weights)
    return path


def score_openvino(device: str) -> str:
    """On a GPU, torch runs an OpenVINO file. The tests compare that with OpenVINO on the CPU."""
    if device == "cpu":
        raise Skip("it needs a GPU")
    from maskgen.models.adapters.openvino_graph import Graph

    path, steps = write_openvino("m.xml"), recognition.Preprocessing(127.5, 127.5, "rgb")
    expected = Graph(Path(path)).run(steps.apply(faces()), "cpu").reshape(len(faces()), -1)
    note = close(recognition.load_model(path, device, steps)(faces()), expected, 1e-4)
    used(device)
    return note


def score_facenet(device: str) -> str:
    need("facenet_pytorch")
    import torch
    from facenet_pytorch import InceptionResnetV1

    os.environ["TORCH_HOME"] = "."
    state = InceptionResnetV1().state_dict()
    for tensor in (tensor for tensor in state.values() if tensor.ndim == 4):
        torch.nn.init.kaiming_normal_(tensor)  # or every face would have one embedding
    with patch("torch.hub.download_url_to_file", lambda _, path: torch.save(state, path)):
        return score("facenet", device)


def score_onnx(device: str) -> str:
    need("onnx", "onnxruntime", "onnxscript")
    import onnxruntime

    if device == "cuda" and "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise Skip("onnxruntime-gpu is not installed")
    from maskgen.models.cbam.network import Network
    from maskgen.models.cbam.onnx_export import export_onnx

    export_onnx(Network(SMALL).eval(), Path("m.onnx"))
    return score("m.onnx", device)


def mtcnn(device: str) -> str:
    """MTCNN runs on the CPU, also in a process that holds a GPU."""
    need("facenet_pytorch")
    from maskgen.faces.mtcnn import scan

    recognition.load_model("reference", device)
    portrait = read_image(sample_portrait())
    return close(scan(portrait)[0][2], find_face(portrait).five_points, 0.03)


def cam(device: str) -> str:
    from maskgen.models.device import without_tf32
    from maskgen.recognition.study.cam import activation_map

    with without_tf32():
        maps = [activation_map(reference().to(where), faces()[0], 3) for where in (device, "cpu")]
    used(device)
    return close(*maps, 1e-2)
