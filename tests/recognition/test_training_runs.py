"""Run folders across interruptions and upgrades, the optimiser's set-up, and `--distort`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from test_training import ALIGNED, QUICK, people  # noqa: F401

from maskgen import MaskgenError
from maskgen.faces.align import align, warp
from maskgen.recognition import train
from maskgen.recognition.training import loop
from maskgen.recognition.training.distort import random_move, relight


def stop(stage, done, total, note):
    if stage == "aligning" and done:
        raise KeyboardInterrupt


def test_a_cache_inside_the_run_folder_does_not_block_resuming(people, tmp_path):  # noqa: F811
    options = {"cache": tmp_path / "cache", "device": "cpu", "jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        train(people, tmp_path, QUICK, ALIGNED, progress=stop, **options)
    assert train(people, tmp_path, QUICK, ALIGNED, **options).history.steps == 6


def test_a_run_of_an_earlier_version_still_opens(people, tmp_path):  # noqa: F811
    train(people, tmp_path, QUICK, ALIGNED, device="cpu", jobs=1)
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["settings"]["rate"] == 0.02
    del run["settings"]["distort"]  # a setting that is absent was off
    run["versions"]["maskgen"] = "0.0.1"
    (tmp_path / "run.json").write_text(json.dumps(run))
    train(people, tmp_path, QUICK, ALIGNED, compact=True, device="cpu", jobs=1)
    assert (tmp_path / "compact.safetensors").exists()


def test_sgd_is_not_fused_under_a_gradient_scaler(people, tmp_path, monkeypatch):  # noqa: F811
    fused = []
    monkeypatch.setattr(loop, "half_precision", lambda device: loop.torch.float16)
    monkeypatch.setattr(
        loop.Trainer, "run", lambda self, _: fused.append(self.optimizer.defaults["fused"])
    )
    train(people, tmp_path, QUICK, ALIGNED, device="cpu", jobs=1)
    assert fused == [None]


def test_distortion_varies_a_face_but_keeps_it_in_place(portrait, face):
    crop = align(portrait, face.five_points)
    generators = map(np.random.default_rng, (0, *range(40)))
    views = [relight(warp(crop, random_move(rng), 112), rng) for rng in generators]
    assert (views[0] == views[1]).all() and len({view.tobytes() for view in views}) == 40
    assert all((view.shape, view.dtype) == (crop.shape, crop.dtype) for view in views)
    assert np.corrcoef(np.mean(views, axis=0).ravel(), crop.ravel())[0, 1] > 0.95


def test_a_second_training_run_in_one_folder_is_refused(people, tmp_path):  # noqa: F811
    def intrude(stage, done, total, note):
        with pytest.raises(MaskgenError, match="another run is writing"):
            train(people, tmp_path, replace(QUICK, seed=1), ALIGNED, device="cpu", jobs=1)

    train(people, tmp_path, QUICK, ALIGNED, device="cpu", jobs=1, progress=intrude)


@pytest.mark.parametrize("name", ["model.safetensors", "curves.png", "compact.safetensors"])
def test_training_replaces_no_file_of_the_users(people, tmp_path, name):  # noqa: F811
    def stop_training(stage, done, total, note):
        if stage == "training":
            raise KeyboardInterrupt

    options = {"compact": True, "device": "cpu", "jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        train(people, tmp_path, QUICK, ALIGNED, progress=stop_training, **options)
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(MaskgenError, match="--overwrite"):
        train(people, tmp_path, QUICK, ALIGNED, **options)
    assert (tmp_path / name).read_bytes() == b"mine"
    for overwrite in True, False:
        train(people, tmp_path, QUICK, ALIGNED, overwrite=overwrite, **options)
