import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from maskgen import MaskgenError, MaskSettings, read_image, sample_portrait  # noqa: E402
from maskgen.images import write_image  # noqa: E402
from maskgen.models.cbam import checkpoint  # noqa: E402
from maskgen.models.embedder import Embedder  # noqa: E402
from maskgen.recognition import (  # noqa: E402
    Architecture,
    DataSettings,
    TrainSettings,
    load_model,
    train,
)
from maskgen.recognition.training import loop  # noqa: E402
from maskgen.recognition.training.distil import teacher  # noqa: E402

TINY = Architecture(width=4, depths=(1, 1, 1, 1), embedding=8)
QUICK = TrainSettings(TINY, epochs=2, batch=8, rate=0.02, mask=MaskSettings(templates=2))
ALIGNED = DataSettings("aligned")
WORDS = ["--width", 4, "--depths", "1,1,1,1", "--embedding", 8, "--batch", 8, "--rate", 0.02]
WORDS += ["--templates", 2, "--device", "cpu", "--jobs", 1]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Three "people" of ten crops each: a smooth pattern of their own, under noise."""
    folder, rng = tmp_path_factory.mktemp("training") / "people", np.random.default_rng(0)
    for person in range(3):
        pattern = rng.uniform(0, 120, 3) + rng.uniform(0, 80, (4, 4, 3))
        for number in range(10):
            pixels = cv2.resize(pattern + rng.uniform(0, 40, (4, 4, 3)), (112, 112))
            write_image(folder / f"p{person}" / f"p{person}-{number}.png", pixels.astype(np.uint8))
    return folder


def run(people, out, settings=QUICK, device="cpu", jobs=1, **options):
    cache = people.parent / "cache"
    return train(people, out, settings, ALIGNED, cache=cache, device=device, jobs=jobs, **options)


def test_the_defaults_are_the_papers():
    settings = TrainSettings()
    assert (settings.epochs, settings.batch, settings.momentum, settings.holdout) == (
        120,
        36,
        0.9,
        0.2,
    )
    assert (settings.optimizer, settings.architecture.name) == ("sgd", "CBAM-ResNet50")
    assert TrainSettings(optimizer="adamw").peak_rate == 0.001
    rates = [settings.rate_at(epoch / 120) for epoch in range(120)]
    assert rates == pytest.approx([0.1] * 30 + [0.01] * 30 + [0.001] * 30 + [0.0001] * 30)


@pytest.mark.parametrize(
    ("head", "device"),
    [
        ("softmax", "cpu"),
        ("arcface", "cpu"),
        ("curricularface", "cpu"),
        ("sface", "cpu"),
        pytest.param(
            "softmax",
            "cuda",
            marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
        ),
    ],
)
def test_a_model_learns_to_tell_people_apart(people, tmp_path, head, device):
    settings = replace(QUICK, epochs=14, head=head, optimizer="adamw", schedule="cosine")
    trained = run(people, tmp_path, settings, device)
    history = trained.history
    assert head == "sface" or history.losses[-1]["loss"] < history.losses[0]["loss"] / 2
    assert history.held_out[-1]["images"] == 6 and history.held_out[-1]["clean"] == 100
    assert len(history.held_out) == 14
    faces = np.stack([read_image(path) for path in sorted(people.glob("*/*"))])
    embeddings = torch.nn.functional.normalize(torch.tensor(load_model(trained.model)(faces)))
    nearest = (embeddings @ embeddings.T).fill_diagonal_(-2).argmax(1)
    assert torch.equal(nearest // 10, torch.arange(30) // 10)


def test_resuming_in_mid_epoch_and_loader_processes_change_no_byte(people, tmp_path, monkeypatch):
    whole = run(people, tmp_path / "whole")
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "write_curves", lambda *_: None)
    seen = []

    def interrupt(stage, done, total, note):
        seen.append(done)
        if len(seen) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(people, tmp_path / "parts", progress=interrupt)
    assert "had not finished" in load_model(tmp_path / "parts" / "model.safetensors").note
    shutil.copytree(tmp_path / "parts", tmp_path / "damaged")
    resumed = run(people, tmp_path / "parts", jobs=2, progress=interrupt)
    assert seen == pytest.approx(np.array([0, 1, 2, 3, 4, 4, 5, 6]) / 6)
    assert resumed.model.read_bytes() == whole.model.read_bytes()
    assert not (tmp_path / "parts" / "state.pt").exists()
    os.truncate(tmp_path / "damaged" / "state.pt", 100)
    with pytest.raises(MaskgenError, match=r"state\.pt is damaged"):
        run(people, tmp_path / "damaged")


def test_a_time_limit_runs_the_whole_schedule(people, tmp_path, monkeypatch):
    class Clock:
        monotonic = iter(range(1000)).__next__

    monkeypatch.setattr(loop, "time", Clock)
    history = run(people, tmp_path, replace(QUICK, epochs=1000, minutes=10 / 60)).history
    assert history.steps == 10 and history.held_out[-1]["epoch"] == pytest.approx(10 / 3)
    assert history.losses[-1]["rate"] == pytest.approx(QUICK.rate / 1000)


def test_a_run_refuses_other_settings_other_faces_and_other_files(people, tmp_path):
    images = shutil.copytree(people, tmp_path / "in")
    model = run(images, tmp_path / "run").model
    before = model.stat().st_mtime_ns
    run(people, tmp_path / "run")  # the same faces, in another place
    with pytest.raises(MaskgenError, match="epochs was 2"):
        run(images, tmp_path / "run", replace(QUICK, epochs=3))
    (images / "p0" / "p0-0.png").rename(images / "p1" / "moved.png")
    with pytest.raises(MaskgenError, match="other faces"):
        run(images, tmp_path / "run")
    with pytest.raises(MaskgenError, match="did not write"):
        run(images, images)
    assert model.stat().st_mtime_ns == before


def test_a_run_that_diverges_saves_no_model(people, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainSettings, "rate_at", lambda *_: 1e30)
    with pytest.raises(MaskgenError, match="lower --lr"):
        run(people, tmp_path)
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_student_learns_the_centred_embeddings_of_unmasked_faces(people, tmp_path, monkeypatch):
    shown = []

    def embed(faces):
        shown.extend(faces)
        return faces[:, 80:].mean((1, 2)) + 500  # rows that a mask would cover

    monkeypatch.setattr(teacher, "load_model", lambda *_: Embedder(embed))
    settings = replace(
        QUICK, teacher="facenet", tie=0.5, epochs=16, optimizer="adamw", mirror=False
    )
    trained = run(people, tmp_path / "a", settings)
    assert trained.history.held_out[-1]["clean"] > 0.8
    assert checkpoint.load(trained.model)[0].architecture.embedding == 3
    run(people, tmp_path / "b", replace(settings, epochs=1))
    assert np.array_equal(shown, [read_image(path) for path in sorted(people.glob("*/*"))])
    (targets,) = map(np.load, trained.crops.folder.glob("teacher-*/targets.npy"))
    assert np.abs(targets.mean(0)).max() < 0.4
    np.testing.assert_allclose(np.linalg.norm(targets, axis=1), 1, atol=2e-3)


def test_the_tie_adds_the_distance_between_two_views():
    learner = loop.Learner(replace(QUICK, tie=2), 3).eval()
    learner.network.forward = lambda faces: faces
    views, labels = torch.eye(8)[[0, 0, 1, 2]], torch.zeros(4, dtype=torch.long)
    tied = learner(views, labels).item()
    learner.tie = 0
    assert tied - learner(views, labels).item() == pytest.approx(2 * (0 + 1) / 2)


def test_two_processes_train_one_model_without_dlib(people, tmp_path):
    script = tmp_path / "worker.py"
    script.write_text("""
import os, sys, torch
sys.modules["dlib"] = None
from maskgen.cli import main
from maskgen.recognition.training.loop import Trainer
run = Trainer.run
def spy(self, *arguments):
    keys, history = list(self._keys(0)), run(self, *arguments)
    torch.save((keys, list(self.learner.parameters())), f"rank{os.environ['RANK']}.pt")
    return history
Trainer.run = spy
main()
""")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    words = [*launch, "--master-port", port, script, "train", people, "-o", "run", "--aligned"]
    result = subprocess.run(
        [sys.executable, *map(str, [*words, *WORDS, "--epochs", 2, "--attention", "bam"])],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Trained for 6 steps") == 1 and "Aligned 30 of 30" in result.stdout
    (keys, weights), (other_keys, other_weights) = (
        torch.load(tmp_path / f"rank{n}.pt") for n in (0, 1)
    )
    assert all(len(set(a + b)) == 2 * len(a) == 8 for a, b in zip(keys, other_keys, strict=True))
    assert all(map(torch.equal, weights, other_weights))
    assert torch.equal(
        checkpoint.load(tmp_path / "run/model.safetensors")[0].conv1.weight, weights[0]
    )


def test_the_command_explains_a_flat_folder_and_then_trains_on_it(people, tmp_path, cli):
    (flat := tmp_path / "flat").mkdir()
    for path in people.glob("*/*"):
        shutil.copy(path, flat)
    (flat / "p0-empty.png").touch()
    words = ["train", flat, "-o", tmp_path / "run", "--aligned", "--epochs", 1, *WORDS]
    result = cli(*words)
    assert result.exit_code == 1 and "--person" in result.output
    result = cli(*words, "--person", r"^p\d", "--compact")
    assert result.exit_code == 1 and "p0-empty.png: the file is empty" in result.output
    assert "Aligned 30 of 31 images; people: 3" in result.output
    assert read_image(tmp_path / "run" / "curves.png").std() > 0
    sheet, models = tmp_path / "cam.png", ["--model", tmp_path / "run"] * 2
    assert (
        cli("cam", sample_portrait(), "-o", sheet, "--mask", "--detector", "hog", *models).exit_code
        == 0
    )
    assert read_image(sheet).shape[1] > 3 * 224
    assert load_model(tmp_path / "run" / "compact.safetensors")(
        np.zeros((1, 112, 112, 3), np.uint8)
    ).shape == (1, 8)


@pytest.mark.parametrize(
    "words",
    [["--crop", "x"], ["--crop", "nan"], ["--depths", "1,2"], ["--whole"], ["--teacher", "nobody"]],
)
def test_wrong_usage_is_refused_before_any_work(people, tmp_path, cli, words):
    assert cli("train", people, "-o", tmp_path / "run", *words).exit_code == 2
    assert not (tmp_path / "run").exists()
