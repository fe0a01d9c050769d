"""Training on a machine that runs out of disk or memory, or kills a process."""

import multiprocessing
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

torch = pytest.importorskip("torch")

from test_training import QUICK, people, run  # noqa: E402, F401

from maskgen import MaskgenError  # noqa: E402
from maskgen.recognition.training import loop  # noqa: E402
from maskgen.recognition.training.state import load_state, save_state  # noqa: E402

FULL = Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory"))


@pytest.fixture
def train(people, tmp_path, monkeypatch):  # noqa: F811
    """Train, saving at each step, and call `fault` after the first one."""
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "write_curves", lambda *_: None)

    def train(fault=None, settings=QUICK, **options):
        faults = [fault] if fault else []

        def progress(stage, done, *_):
            if stage == "training" and done and faults:
                faults.pop()()

        return run(people, tmp_path, settings, progress=progress, **options).history

    return train


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_full_disk_is_named_wherever_the_write_stops(train, tmp_path, share):
    resource = pytest.importorskip("resource")
    limits, state = resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path / "state.pt"

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(state.stat().st_size * share), limits[1]))

    try:
        with pytest.raises(MaskgenError, match=r"cannot write .*state\.pt: File too large"):
            train(fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert train().steps == 6


def test_a_killed_loader_says_how_to_go_on(train):
    others = set(multiprocessing.active_children())

    def kill():
        (loader,) = set(multiprocessing.active_children()) - others
        loader.kill()

    with pytest.raises(MaskgenError, match=r"a worker died.*run the same command again"):
        train(kill, replace(QUICK, epochs=50), jobs=2)


def limit_files(_):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere shared memory is not a file")
def test_a_loader_without_shared_memory_names_it(train, monkeypatch):
    monkeypatch.setattr("maskgen.recognition.training.parallel.loader._one_thread", limit_files)
    with pytest.raises(MaskgenError, match=r"shared memory.*--jobs 1"):
        train(jobs=2)


def test_a_full_device_is_named_in_training_and_on_resuming(train, monkeypatch):
    with pytest.raises(MaskgenError, match=r"^out of memory.*--batch"):
        train(lambda: monkeypatch.setattr(loop.Trainer, "step", FULL))
    monkeypatch.undo()
    with monkeypatch.context() as patch, pytest.raises(MaskgenError, match=r"^out of memory"):
        patch.setattr(torch.optim.Optimizer, "load_state_dict", FULL)
        train()
    assert train().steps == 6


def test_a_fused_optimiser_resumes_on_a_device_that_has_none(tmp_path):
    fused, plain = (torch.optim.AdamW([torch.ones(1)], fused=each) for each in (True, None))
    save_state(tmp_path / "state.pt", {"optimizer": fused}, loop.History("", steps=3))
    assert load_state(tmp_path / "state.pt", {"optimizer": plain}, loop.History).steps == 3
    assert not plain.param_groups[0]["fused"]
