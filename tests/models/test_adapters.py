"""The model adapters, each against its own library."""

import hashlib
import io
import json
import os
import pickle
import urllib.error
import zipfile
from pathlib import Path

import numpy as np
import pytest
from bench_helpers import write_onnx

from maskgen.benchmark.datasets.alignment import Located
from maskgen.errors import MaskgenError, SettingsError
from maskgen.faces import dlib_models
from maskgen.images import Photo
from maskgen.models.adapters.dlib_model import WEIGHTS
from maskgen.models.adapters.input_range import RANGES
from maskgen.models.adapters.network_input import wrap_network
from maskgen.models.cbam import checkpoint_file
from maskgen.models.cbam.reference_model import NumpyNetwork
from maskgen.models.device import pick_device
from maskgen.models.embedder import Embedder
from maskgen.models.preprocessing import Preprocessing
from maskgen.recognition import load_model

torch = pytest.importorskip("torch")
nn = torch.nn

FACES = np.random.default_rng(0).integers(0, 256, (5, 112, 112, 3), np.uint8)
PIXELS = FACES.transpose(0, 3, 1, 2).astype(np.float32)
USUAL = (PIXELS - 127.5) / 127.5


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({}, USUAL),
        ({"shape": (1, 3, 112, 112)}, USUAL),
        ({"shape": (2, 3, 112, 112)}, USUAL),
        ({"shape": ("n", 3, "h", "w")}, USUAL),
        ({"shape": ("n", 112, 112, 3)}, USUAL.transpose(0, 2, 3, 1)),
        ({"before": [("Sub", 127.5), ("Mul", 1 / 128)]}, (PIXELS - 127.5) / 128),
        ({"before": [("Div", 127.5), ("Sub", 1)]}, USUAL),
        ({"before": [("Mul", 1 / 127.5), ("Add", -1)]}, USUAL),
        ({"before": [("Add", -127.5), ("Div", 127.5)]}, USUAL),
        ({"kind": 2}, PIXELS),
        ({"kind": 10}, USUAL),
    ],
)
def test_an_onnx_model_gets_the_input_that_it_expects(tmp_path, model, expected):
    embedder = load_model(write_onnx(tmp_path / "m.onnx", **model))
    np.testing.assert_allclose(embedder(FACES), expected.reshape(5, -1), atol=1e-3)


@pytest.fixture(scope="module")
def recogniser():
    """A trained network that takes (N, H, W, 3) pixels from 0 to 255."""
    return NumpyNetwork(checkpoint_file.read(checkpoint_file.REFERENCE_FILE, "np"))


@pytest.mark.parametrize(("mean", "std"), RANGES)
def test_a_trained_networks_range_is_found_by_trying_it(recogniser, mean, std):
    def run(batch):
        return recogniser(batch * np.float32(std) + np.float32(mean))

    model = wrap_network(Path("m.onnx"), run, (None, 112, 112, 3), Preprocessing(), "cpu")
    assert Preprocessing(mean, std, "rgb").describe() in model.preprocessing


def test_preprocessing_can_be_overridden_and_is_described(tmp_path):
    steps = Preprocessing(mean=(1, 2, 3), std=2, channels="bgr")
    model = load_model(write_onnx(tmp_path / "m.onnx"), "cpu", steps)
    expected = (PIXELS[:, ::-1] - np.reshape([1, 2, 3], (3, 1, 1))) / 2
    np.testing.assert_allclose(model(FACES), expected.reshape(5, -1))
    assert "BGR, (x - 1,2,3) / 2" in model.preprocessing
    for spec, change in (
        (tmp_path / "m.onnx", Preprocessing(size=160)),
        ("dlib", steps),
        ("facenet", Preprocessing(size=32)),
    ):
        with pytest.raises(SettingsError):
            load_model(spec, "cpu", change)


def test_a_quantised_models_embedding_does_not_depend_on_the_batch(tmp_path):
    model = load_model(write_onnx(tmp_path / "m.onnx", quantise=True))
    faces = np.stack([FACES[0] // 4 + 100, FACES[1]])
    assert (model(faces)[0] == model(faces[:1])[0]).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.onnx", "m.onnx"),
        ("m.pt2", "torch.export.save"),
        ("m.pth", "damaged"),
        ("m.h5", "unknown model"),
    ],
)
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs"])
def test_a_file_that_is_no_model_gets_a_clear_error(tmp_path, name, message, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MaskgenError, match=message):
        load_model(tmp_path / name)


def test_an_absent_device_is_an_error_and_auto_falls_back(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    assert pick_device("auto").type == "cpu"
    with pytest.raises(MaskgenError, match="no CUDA device"):
        pick_device("cuda")
    with pytest.raises(MaskgenError, match="onnxruntime-gpu"):
        load_model(write_onnx(tmp_path / "m.onnx"), "cuda")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device("auto").type == "mps"


class Varied(nn.Module):
    """Uses convolution, attention, constants, size arithmetic and several outputs."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 16, 16), nn.BatchNorm2d(8), nn.PReLU(8))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.scale = torch.tensor(2.0)

    def forward(self, x):
        left, right = self.stem(x).chunk(2, dim=1)
        tokens = self.block(torch.cat([right, left], 1).flatten(2).transpose(1, 2))
        pooled = tokens.max(dim=1)[0] * self.scale + torch.ones(x.shape[0] * 2, 8)[::2]
        return nn.functional.normalize(pooled.view(x.shape[0], -1)), tokens


def export(path, network, dynamic=False):
    pytest.importorskip("torch", "2.9")  # the oldest whose files are read
    shapes = ({0: torch.export.Dim.DYNAMIC},) if dynamic else None
    program = torch.export.export(network, (torch.zeros(2, 3, 112, 112),), dynamic_shapes=shapes)
    torch.export.save(program, path)
    return path


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    network = Varied().eval()
    path = export(tmp_path_factory.mktemp("exported") / "m.pt2", network, dynamic=True)
    return path, network, network(torch.from_numpy(USUAL))[0].detach().numpy()


class WithBlocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, 8)

    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            first, second = self.conv(x).relu(), self.conv(-x).relu()
        with torch.no_grad():
            second = second.sin()
        return (first - second).relu().mean((2, 3))


def test_an_exported_model_may_hold_autocast_and_no_grad_blocks(tmp_path):
    network = WithBlocks().eval()
    steps = Preprocessing(mean=127.5, std=127.5)
    model = load_model(export(tmp_path / "m.pt2", network, dynamic=True), "cpu", steps)
    np.testing.assert_allclose(model(FACES), network(torch.from_numpy(USUAL)).detach(), atol=1e-4)


def test_an_exported_model_gives_its_networks_embeddings(tmp_path, exported):
    path, network, expected = exported
    for model in map(load_model, (path, export(tmp_path / "fixed.pt2", network))):
        np.testing.assert_allclose(model(FACES), expected, atol=1e-4)
        np.testing.assert_allclose(model(FACES[:1]), expected[:1], atol=1e-4)


def test_a_plain_function_may_return_a_torch_tensor():
    weight = torch.ones(3, 2, dtype=torch.bfloat16, requires_grad=True)
    model = Embedder(lambda faces: torch.ones(len(faces), 3, dtype=torch.bfloat16) @ weight)
    assert model(FACES).tolist() == [[3, 3]] * 5


def test_a_model_exported_in_training_mode_is_refused(tmp_path):
    with pytest.raises(MaskgenError, match=r"model\.eval"):
        load_model(export(tmp_path / "m.pt2", nn.BatchNorm2d(3)))


def rewritten(source, target, **changes):
    """Copy an archive, passing each member whose name holds a keyword through its function."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            change = next((change for word, change in changes.items() if word in name), bytes)
            new.writestr(name, change(old.read(name)))
    return target


def test_pickles_guards_and_shape_expressions_in_an_export_never_run(tmp_path, exported):
    marker = str(tmp_path / "ran")
    code = f"__import__('os').mkdir({marker!r})"

    class Payload:
        def __reduce__(self):
            return os.mkdir, (marker,)

    def poison(data):
        model = json.loads(data.replace(b"Symbol(", f"{code} or Symbol(".encode()))
        return json.dumps(model | {"guards_code": [code]})

    torch.save(Payload(), saved := io.BytesIO())
    path = rewritten(
        exported[0], tmp_path / "a.pt2", sample_inputs=lambda _: saved.getvalue(), models=poison
    )
    np.testing.assert_allclose(load_model(path)(FACES), exported[2], atol=1e-4)
    path = rewritten(
        exported[0],
        tmp_path / "b.pt2",
        weights_config=lambda data: data.replace(b'"use_pickle": false', b'"use_pickle": true'),
        weight_=lambda _: pickle.dumps(Payload()),
    )
    with pytest.raises(MaskgenError, match="is a pickle"):
        load_model(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("target", "label"),
    [
        ("torch.os.mkdir", "path"),
        ("torch.ops.aten.save.default", "filename"),
        ("torch.ops.aten.from_file.default", "filename"),
        ("torch.ops.aten.from_file.default", "mode"),
    ],
)
def test_an_export_can_call_only_tensor_operators(tmp_path, exported, target, label):
    def insert(data):
        model = json.loads(data)
        values = [{"as_string": str(tmp_path / "ran")}, {"as_bool": True}, {"as_int": 4}]
        inputs = [{"name": label, "arg": value, "kind": 1} for value in values]
        node = {"target": target, "inputs": inputs, "outputs": []}
        model["graph_module"]["graph"]["nodes"].insert(0, node)
        return json.dumps(model)

    with pytest.raises(MaskgenError, match="not a plain operator"):
        load_model(rewritten(exported[0], tmp_path / "m.pt2", models=insert))(FACES)
    assert not (tmp_path / "ran").exists()


def test_dlib_gets_the_chip_that_dlib_would_cut(portrait, face):
    pytest.importorskip("dlib")
    dlib, model = dlib_models.library(), load_model("dlib")
    points = dlib.points([dlib.point(*map(round, point)) for point in face.landmarks])
    shape = dlib.full_object_detection(dlib.rectangle(*map(round, face.box)), points)
    theirs = dlib.get_face_chip(portrait.copy(), shape, 150, 0.25)
    ours = Located(Photo(portrait), face.five_points, "landmarks").framed(model.size, model.points)
    first, second = model(np.stack([ours, theirs]))
    assert np.linalg.norm(first - second) < 0.2  # two people are 0.6 or more apart
    network = dlib.face_recognition_model_v1(dlib_models.model_path(WEIGHTS))
    assert second == pytest.approx(np.array(network.compute_face_descriptor(theirs)), abs=1e-5)
    assert model(np.stack([theirs] * 5)) == pytest.approx(np.stack([second] * 5), abs=1e-5)
    with pytest.raises(MaskgenError, match="missing or damaged"):
        dlib_models.read_model(WEIGHTS, 0)


@pytest.mark.parametrize(
    ("spec", "file"),
    [("facenet", "20180402-114759-vggface2"), ("facenet-casia-webface", "20180408-102900-casia")],
)
def test_facenets_failed_download_says_what_to_fetch_and_where_to_put_it(
    tmp_path, monkeypatch, spec, file
):
    def offline(*_):
        raise urllib.error.URLError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    with pytest.raises(MaskgenError, match=f"no network.*https://.*{file}.*save it as {tmp_path}"):
        load_model(spec)


def test_facenet_unpickles_the_old_format_only_for_the_published_bytes(tmp_path, monkeypatch):
    from facenet_pytorch import InceptionResnetV1

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (path := tmp_path / "checkpoints/20180402-114759-vggface2.pt").parent.mkdir()
    torch.save(InceptionResnetV1().state_dict(), path, _use_new_zipfile_serialization=False)
    with pytest.raises(MaskgenError, match="damaged"):
        load_model("facenet", "cpu")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr("maskgen.models.adapters.facenet_model._PUBLISHED", {digest})
    assert load_model("facenet", "cpu").name == "facenet-vggface2"


def test_facenet_runs_downloaded_weights_with_its_own_normalisation(tmp_path, monkeypatch):
    from facenet_pytorch import InceptionResnetV1, fixed_image_standardization

    network = InceptionResnetV1(classify=True, num_classes=2)
    for layer in network.modules():  # with the default start, every input gives one embedding
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    network.eval().classify = False
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(
        torch.hub, "download_url_to_file", lambda _, path: torch.save(network.state_dict(), path)
    )
    model = load_model("facenet", "cpu")
    rows = np.random.default_rng(0).integers(0, 256, (1, 160, 1, 3), np.uint8)
    square = torch.from_numpy(rows.repeat(160, axis=2)).permute(0, 3, 1, 2)
    expected = network(fixed_image_standardization(square.float())).detach().numpy()
    np.testing.assert_allclose(model(rows.repeat(model.size[0], axis=2)), expected, atol=1e-5)
    assert np.abs(model(rows[..., ::-1].repeat(model.size[0], axis=2)) - expected).max() > 1e-3
