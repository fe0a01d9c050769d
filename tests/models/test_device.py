"""Other machines: GPUs, which are mocks here, worker processes and older versions of torch."""

from functools import partial
from unittest.mock import Mock

import pytest
from bench_helpers import write_onnx

from maskgen import MaskgenError
from maskgen.jobs.settings import Execution
from maskgen.jobs.workers import parallel_map
from maskgen.models.device import pick_device
from maskgen.recognition import load_model

NO_KERNEL = RuntimeError("CUDA error: no kernel image is available for execution on the device")


@pytest.fixture
def torch(monkeypatch):
    """A torch that finds two GPUs, on which `ones` is the kernel that gets tried."""
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch._dynamo")  # which inspects these functions as it loads
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", Mock())
    return torch


def be_rank(monkeypatch, rank, size):
    for name, value in {"LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": size, "WORLD_SIZE": size}.items():
        monkeypatch.setenv(name, str(value))


def test_a_gpu_that_torch_has_no_kernels_for_is_not_used(torch, monkeypatch):
    assert pick_device("auto").type == "cuda"
    torch.ones.side_effect = NO_KERNEL
    with pytest.warns(UserWarning, match="no kernel image"):
        assert pick_device("auto").type == "cpu"
    with pytest.raises(MaskgenError, match=r"no kernel image.*--device cpu"):
        pick_device("cuda")
    be_rank(monkeypatch, 0, 2)
    with pytest.raises(MaskgenError, match="no kernel image"):
        pick_device("auto")


def test_a_full_gpu_is_no_reason_to_use_the_cpu(torch):
    torch.ones.side_effect = RuntimeError("CUDA error: out of memory")
    with pytest.raises(MaskgenError, match="out of memory while loading reference"):
        load_model()


def test_each_process_takes_its_own_gpu_and_too_many_are_all_refused(torch, monkeypatch):
    from maskgen.recognition.training.parallel.processes import join

    be_rank(monkeypatch, 1, 2)
    assert pick_device("auto") == torch.ones.call_args.kwargs["device"] == torch.device("cuda", 1)
    for rank in range(3):
        be_rank(monkeypatch, rank, 3)
        with pytest.raises(MaskgenError, match="--nproc-per-node 2"), join("auto"):
            pass


def test_mps_is_for_a_single_process(torch, monkeypatch):
    from maskgen.recognition.training.parallel.processes import join

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device("auto").type == "mps"
    be_rank(monkeypatch, 0, 2)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(MaskgenError, match="cannot share MPS"), join("mps"):
        pass


@pytest.mark.parametrize(("name", "strides"), [("cpu", (60, 1, 15, 3)), ("mps", (60, 20, 5, 1))])
def test_batches_are_channels_last_except_on_mps(name, strides):
    torch = pytest.importorskip("torch")
    from maskgen.models.cbam.inference import as_batch

    faces = Mock(to=lambda *_, **__: torch.zeros(2, 4, 5, 3))
    assert as_batch(faces, torch.device(name)).stride() == strides


def test_a_model_that_does_not_fit_in_memory_is_not_called_damaged(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.save({"layer1.0.prelu.weight": torch.ones(4)}, tmp_path / "m.pth")
    monkeypatch.setattr(torch.Tensor, "to", Mock(side_effect=RuntimeError("CUDA out of memory.")))
    with pytest.raises(MaskgenError, match=r"^out of memory while loading .*m\.pth"):
        load_model(tmp_path / "m.pth", "cpu")


def test_the_imagenet_start_is_pinned_to_a_commit(monkeypatch):
    pytest.importorskip("torch")
    from maskgen.models.cbam.network import imagenet_weights

    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision: revision)
    assert len(bytes.fromhex(imagenet_weights().name)) == 20


def onnx_threads(path, _):
    import onnxruntime

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            onnxruntime, "InferenceSession", spy := Mock(wraps=onnxruntime.InferenceSession)
        )
        load_model(path, "cpu")
    return spy.call_args.args[1].intra_op_num_threads


def test_an_onnx_model_takes_one_thread_in_a_worker(tmp_path):
    threads = partial(onnx_threads, write_onnx(tmp_path / "m.onnx"))
    assert list(parallel_map(threads, "ab", 2, Execution(2), print, threaded=True)) == [1, 1]
