"""Models in the forms in which they are published."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bench_helpers import PORTRAIT_POINTS, aligned_portrait, write_crops, write_onnx

from maskgen import MaskgenError, evaluate_pairs
from maskgen.faces.align import ARCFACE_POINTS, alignment_matrix
from maskgen.models.adapters import openvino_model
from maskgen.models.registry import load_model

FACES = np.random.default_rng(0).integers(0, 256, (3, 112, 112, 3), np.uint8)
USUAL = (FACES.transpose(0, 3, 1, 2) - np.float32(127.5)) / 127.5


@pytest.mark.parametrize(("shape", "order"), [(("n", 5, 2), 1), ((2, 10), -1)])
def test_an_onnx_model_gets_each_crops_own_five_points(tmp_path, shape, order):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(path := write_onnx(tmp_path / "m.onnx", (shape[0], 3, 112, 112)))
    inputs = [model.graph.input.pop(), onnx.helper.make_tensor_value_info("k", 1, shape)]
    model.graph.input.extend(inputs[::order])
    model.graph.node[-1].input[0] = "k"
    onnx.save(model, path)
    face = aligned_portrait()
    points = 112 * load_model(path)(np.stack([face, np.roll(face, 4, axis=1), face * 0])).reshape(
        3, 5, 2
    )
    own = np.c_[PORTRAIT_POINTS, np.ones(5)] @ alignment_matrix(PORTRAIT_POINTS).T
    assert np.abs(points[0] - own).max() < 3
    assert (points[1] - points[0]).mean(axis=0) == pytest.approx((4, 0), abs=1.5)
    assert points[2] == pytest.approx(ARCFACE_POINTS, abs=1e-3)
    model.graph.input[order > 0].type.tensor_type.shape.dim[1].dim_value = 68
    onnx.save(model, path)
    with pytest.raises(MaskgenError, match=r"their five points.*68"):
        load_model(path)


@pytest.fixture(scope="module")
def iresnet():
    """A narrow IResNet's state, under arcface_torch's names, and its embeddings of FACES."""
    torch = pytest.importorskip("torch")
    nn, width = torch.nn, 4
    torch.manual_seed(0)

    def chain(**layers):
        module = nn.Sequential()
        for name, layer in layers.items():
            module.add_module(name, layer)
        return module

    class Block(nn.Module):
        def __init__(self, stride):
            super().__init__()
            self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(width) for _ in range(3))
            self.conv1, self.conv2 = (
                nn.Conv2d(width, width, 3, s, 1, bias=False) for s in (1, stride)
            )
            self.prelu, skip = nn.PReLU(width), nn.Conv2d(width, width, 1, 2, bias=False)
            self.downsample = nn.Sequential(*[skip, nn.BatchNorm2d(width)] * (stride - 1))

        def forward(self, x):
            steps = self.bn1, self.conv1, self.bn2, self.prelu, self.conv2, self.bn3
            return nn.Sequential(*steps)(x) + self.downsample(x)

    stages = {
        f"layer{n}": nn.Sequential(Block(2), *(Block(1) for _ in range(more)))
        for n, more in enumerate((0, 1, 11, 1), 1)
    }
    network = chain(
        conv1=nn.Conv2d(3, width, 3, 1, 1, bias=False), bn1=nn.BatchNorm2d(width),
        prelu=nn.PReLU(width), **stages, bn2=nn.BatchNorm2d(width), flat=nn.Flatten(),
        fc=nn.Linear(49 * width, 8), features=nn.BatchNorm1d(8),
    )  # fmt: skip
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if tensor.ndim == 1:
                tensor += torch.rand_like(tensor) * (0.5 if "var" in name else 0.1)
        return network.state_dict(), network.eval()(torch.from_numpy(USUAL)).numpy()


@pytest.mark.parametrize("name", ["backbone.pth", "checkpoint_gpu_0.pt", "model.safetensors"])
def test_iresnet_weights_give_the_networks_embeddings(tmp_path, iresnet, name):
    import safetensors.torch
    import torch

    (state, expected), path = iresnet, tmp_path / name
    wrapped = {f"module.{key}": value for key, value in state.items()}
    if path.suffix == ".safetensors":
        safetensors.torch.save_file(wrapped, path)
    else:
        torch.save(
            state if path.suffix == ".pth" else {"epoch": 3, "state_dict_backbone": wrapped}, path
        )
    np.testing.assert_allclose(load_model(path, "cpu")(FACES), expected, rtol=1e-3, atol=1e-4)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_other_torch_files_are_refused_and_run_no_code(tmp_path, iresnet):
    import torch

    state, path = iresnet[0], tmp_path / "m.pth"
    for content, message in [
        ({**state, "layer1.0.se.weight": torch.ones(1)}, r"lacks, such as layer1\.0\.se"),
        ({key: value for key, value in state.items() if key != "fc.bias"}, r"whole.*fc\.bias"),
        ([1, 2], "holds no IResNet"),
        ({**state, "extra": Touch(tmp_path / "ran")}, "no code from a file is run"),
    ]:
        torch.save(content, path)
        with pytest.raises(MaskgenError, match=message):
            load_model(path, "cpu")
    torch.save(state, path, _use_new_zipfile_serialization=False)
    with pytest.raises(MaskgenError, match=r"before 1\.6"):
        load_model(path, "cpu")
    path.write_bytes(pickle.dumps(Touch(tmp_path / "ran"), 2))
    with pytest.raises(MaskgenError, match="no code"):
        load_model(path, "cpu")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def xml(tmp_path):
    try:
        openvino = openvino_model._import()
    except MaskgenError:
        pytest.skip("OpenVINO is not installed")
    model = openvino.Core().read_model(write_onnx(tmp_path / "m.onnx", before=[("Mul", 1)]))
    openvino.save_model(model, tmp_path / "m.xml", compress_to_fp16=False)
    return tmp_path / "m.xml"


def test_an_openvino_model_runs_without_telemetry(xml):
    np.testing.assert_allclose(load_model(xml)(FACES), USUAL.reshape(3, -1), atol=1e-5)
    assert "openvino_telemetry" not in sys.modules
    xml.with_suffix(".bin").unlink()
    with pytest.raises(MaskgenError, match=r"m\.bin"):
        load_model(xml)


def test_signals_still_arrive_once_openvino_models_are_freed(xml):
    program = """
import gc, signal, sys
from maskgen.models.registry import load_model

models = [load_model(sys.argv[1]) for _ in range(2)]
while models:
    del models[0]
    gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("heard"))
signal.raise_signal(signal.SIGINT)
"""
    assert subprocess.check_output([sys.executable, "-c", program, xml], text=True) == "heard\n"


def test_intels_recogniser_gets_its_own_framing_under_any_name(xml, data):
    for suffix in (".xml", ".bin"):
        shutil.copy(
            data / f"models/face-reidentification-retail-0095{suffix}", xml.with_suffix(suffix)
        )
    model = load_model(xml)
    assert "128×128 in Intel's framing, BGR, (x - 0) / 1" in model.preprocessing
    assert model.points[0] == pytest.approx((40.4, 59.1), abs=0.05)


def test_a_hub_model_records_the_commit_that_it_resolved_to(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    (folder := tmp_path / "snapshots/0123abc/onnx").mkdir(parents=True)
    files = {("ann/faces", "onnx/m.onnx", "v1"): write_onnx(folder / "m.onnx")}
    monkeypatch.setattr(hub, "hf_hub_download", lambda *where, revision: files[*where, revision])
    result = evaluate_pairs(write_crops(tmp_path / "set"), "hf:ann/faces/onnx/m.onnx@v1")
    saved = result.to_dict()
    assert (saved["model"], saved["revision"], saved["accuracy"]) == ("faces/m", "0123abc", 100)
    assert "hf:ann/faces/onnx/m.onnx@0123abc" in result.describe_model()
    for spec, message in [
        ("hf:ann/faces", "OWNER/REPO/FILE"),
        ("hf:ann/faces/../m.onnx", "OWNER/REPO/FILE"),
        ("hf:ann/faces/model.py", "ends in"),
        ("hf:ann/faces/other.onnx", "cannot download"),
    ]:
        with pytest.raises(MaskgenError, match=message):
            load_model(spec)
