"""A teacher's inner maps, whichever file it comes in."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

torch = pytest.importorskip("torch")
nn = torch.nn

from maskgen import MaskgenError  # noqa: E402
from maskgen.models.adapters.inner_maps import traced  # noqa: E402
from maskgen.models.adapters.openvino_graph import Graph  # noqa: E402
from maskgen.recognition import Preprocessing, load_model  # noqa: E402

STEPS = Preprocessing(mean=(100, 110, 120), std=(50, 60, 70), channels="bgr")
FACES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.halve = nn.ModuleList([nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 6, 3, 2, 1)])
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(n, n, 3, 1, 1, groups=2), nn.PReLU(n)) for n in (4, 4, 6, 6)
        )
        self.last = nn.Sequential(nn.AvgPool2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(24, 5))

    def outputs(self, x):
        maps = []
        for halve, blocks in zip(self.halve, (self.blocks[:2], self.blocks[2:]), strict=True):
            x = halve(x).relu()
            for block in blocks:
                x = x + block(x).sigmoid()
            maps.append(x)
        return [self.last(x), *maps]

    def forward(self, x):
        return self.outputs(x)[0]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, example = tmp_path_factory.mktemp("residual"), (torch.zeros(2, 3, 32, 32),)
    torch.manual_seed(0)
    network = Residual().eval()
    program = torch.export.export(network, example, dynamic_shapes=({0: torch.export.Dim.AUTO},))
    torch.export.save(program, folder / "m.pt2")
    pytest.importorskip("onnxscript")
    torch.onnx.export(network, example, folder / "m.onnx", external_data=False, dynamo=True)
    return folder, network


def openvino_or_skip():
    from maskgen.models.adapters.openvino_model import _import

    try:
        return _import()
    except MaskgenError:
        pytest.skip("needs OpenVINO")


def as_xml(folder):
    openvino = openvino_or_skip()
    model = openvino.Core().read_model(folder / "m.onnx")
    import_module("openvino._offline_transformations").apply_moc_transformations(model, cf=True)
    openvino.save_model(model, folder / "m.xml", compress_to_fp16=False)
    return folder / "m.xml"


@pytest.mark.parametrize("suffix", [".pt2", ".onnx", ".xml"])
def test_the_maps_are_the_last_residual_sum_of_each_size(files, suffix):
    if suffix == ".pt2":
        pytest.importorskip("torch", "2.9")
    folder, network = files
    model = load_model(as_xml(folder) if suffix == ".xml" else folder / f"m{suffix}", "cpu", STEPS)
    with torch.no_grad():
        expected = network.outputs(torch.from_numpy(STEPS.apply(FACES)))
        found = model.layers(torch.from_numpy(FACES).permute(0, 3, 1, 2).float())
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    if suffix == ".xml":  # as a GPU runs it
        found = traced(Graph(folder / "m.xml"), torch.from_numpy(STEPS.apply(FACES)))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_layer_that_only_openvino_runs_is_named(files, tmp_path):
    xml = as_xml(files[0])
    (tmp_path / "m.xml").write_text(xml.read_text().replace('type="Sigmoid"', 'type="Tanh"'))
    (tmp_path / "m.bin").write_bytes(xml.with_suffix(".bin").read_bytes())
    model = load_model(tmp_path / "m.xml", "cpu", replace(STEPS, channels="rgb"))
    assert model(FACES).shape == (3, 5)
    assert len(model.layers(torch.zeros(1, 3, 32, 32))) == 3  # on the CPU, OpenVINO runs it
    with pytest.raises(MaskgenError, match="has a Tanh layer"):
        Graph(tmp_path / "m.xml")


def test_torch_runs_intels_recogniser_as_openvino_does(data):
    openvino_or_skip()
    model = load_model(path := data / "models" / "face-reidentification-retail-0095.xml", "cpu")
    faces = np.kron(FACES, np.ones((1, 4, 4, 1), np.uint8))
    batch = torch.from_numpy(faces).permute(0, 3, 1, 2).float()
    embeddings, *maps = outputs = model.layers(batch)
    np.testing.assert_allclose(embeddings.flatten(1), model(faces), atol=1e-3)
    assert [each.shape[1:] for each in maps] == [(64, 32, 32), (128, 16, 16), (128, 8, 8)]
    torch.testing.assert_close(traced(Graph(path), batch.flip(1)), outputs, atol=1e-3, rtol=1e-3)
