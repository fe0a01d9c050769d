"""The bundled model: its file, its two ways of running, and its place as the default."""

import json

import numpy as np
import pytest
from bench_helpers import run_without, write_crops

from maskgen import evaluate_pairs, sample_portrait
from maskgen.faces.align import align
from maskgen.models.cbam import checkpoint_file
from maskgen.models.cbam.checkpoint_file import REFERENCE_FILE
from maskgen.models.cbam.reference_model import NumpyNetwork
from maskgen.recognition import load_model


def test_it_is_a_whole_trained_cbam_resnet50_of_at_most_30_mb():
    stored = checkpoint_file.read(REFERENCE_FILE, "np")
    assert stored.architecture.name == "CBAM-ResNet50 of width 32" and stored.training["finished"]
    assert stored.architecture.crop is None
    assert REFERENCE_FILE.stat().st_size <= 30e6


def test_numpy_gives_torchs_embeddings(portrait, face):
    torch = pytest.importorskip("torch")
    from maskgen.models.cbam import checkpoint

    faces = np.stack([align(portrait, face.five_points + shift) for shift in range(0, 36, 2)])
    with torch.no_grad():
        expected = checkpoint.load(REFERENCE_FILE)[0](torch.tensor(faces).permute(0, 3, 1, 2))
    ours = NumpyNetwork(checkpoint_file.read(REFERENCE_FILE, "np"))(faces)
    assert np.linalg.norm(ours - expected.numpy()) < 1e-3 * np.linalg.norm(ours)


@pytest.mark.parametrize("missing", [["torch", "dlib"], []])
def test_it_is_the_default_and_the_results_say_what_it_is(tmp_path, missing):
    outputs = "--json", tmp_path / "r.json", "--report", tmp_path / "r.html"
    done = run_without(missing, "eval-pairs", write_crops(tmp_path / "crops"), *outputs)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "r.json").read_text())
    assert (result["model"], result["auc"] > 0.9) == ("reference", True)
    for text in done.stdout, (tmp_path / "r.html").read_text(encoding="utf-8"):
        assert "small reference model" in text and "--model FILE" in text


def test_it_sees_the_lower_face(portrait, face):
    faces = np.stack([align(portrait, face.five_points)] * 2)
    faces[1, 80:] = faces[1, 80:, ::-1] // 2
    whole, changed = load_model()(faces)
    assert whole @ changed < 0.99 * np.linalg.norm(whole) * np.linalg.norm(changed)


def test_cam_and_training_can_start_from_it(tmp_path, cli):
    pytest.importorskip("torch")
    from maskgen.models.cbam import checkpoint
    from maskgen.models.cbam.network import Network
    from maskgen.recognition import Architecture

    (tmp_path / "cam.png").write_text("mine")
    command = "cam", sample_portrait(), "-o", tmp_path / "cam.png"
    assert [cli(*command, *more).exit_code for more in ([], ["--overwrite"], [])] == [2, 0, 0]
    assert "cannot see inside" in cli(*command, "--model", "dlib").output
    assert cli("cam", sample_portrait(), "--model", tmp_path / "absent").exit_code == 2
    checkpoint.initialise(network := Network(Architecture(width=32)), "reference")
    assert network.conv1.weight.equal(checkpoint.load(REFERENCE_FILE)[0].conv1.weight)


def test_it_tells_people_apart_on_the_published_mlfw(data):
    result = evaluate_pairs(data / "mlfw", load_model(), data / "mlfw/pairs_1000.txt")
    assert result.accuracy > 70  # chance is 50
