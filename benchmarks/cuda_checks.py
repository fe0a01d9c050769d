"""The checks and timings of cuda.py. Each takes a device, works in the current folder, and
returns a note. They import torch late, so that the process that starts them need not."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

from maskgen import MaskSettings, find_face, read_image, recognition, sample_portrait
from maskgen.faces.align import align
from maskgen.images import write_image
from maskgen.recognition import Architecture, DataSettings, TrainSettings
from maskgen.recognition.settings import HEADS

SKIPPED = 77
PEOPLE = Path("../people")
SMALL = Architecture(width=8, depths=(1, 1, 1, 1), embedding=16)
QUICK = TrainSettings(
    SMALL,
    epochs=12,
    batch=8,
    optimizer="adamw",
    rate=0.01,
    schedule="cosine",
    mask=MaskSettings(templates=2),
)


class Skip(Exception):
    """This machine lacks what a check needs."""


def need(*modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise Skip(f"{module} is not installed")


def write_people(folder: Path, each: int) -> None:
    """Write four "people": the sample portrait under a pattern of their own, and under noise."""
    portrait, rng = read_image(sample_portrait()), np.random.default_rng(0)
    crop = align(portrait, find_face(portrait).five_points)
    for person in range(4):
        pattern = rng.uniform(0, 70, 3) + rng.uniform(0, 60, (4, 4, 3))
        for number in range(each):
            light = cv2.resize(pattern + rng.uniform(0, 20, (4, 4, 3)), (112, 112))
            write_image(folder / f"{person}/{number}.jpg", (0.4 * crop + light).astype(np.uint8))


def faces() -> np.ndarray:
    return np.stack([read_image(path) for path in sorted(PEOPLE.glob("*/*"))[::3]])


def use_half(name: str) -> None:
    """Make mixed precision use this type, as it would on a device that has no other."""
    import torch

    from maskgen.models.cbam import inference

    assert "maskgen.recognition.training.loop" not in sys.modules
    inference.half_precision = lambda _: getattr(torch, name)


def close(ours: np.ndarray, expected: np.ndarray, tolerance: float) -> str:
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    assert error <= tolerance, f"off by {error:.1e}, and {tolerance:.0e} is allowed"
    return f"off by {error:.1e}"


def used(device: str) -> None:
    """Fail if the work fell back to the CPU."""
    import torch

    assert device == "cpu" or torch.cuda.max_memory_allocated() > 2**16, "the GPU was not used"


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

    example, shapes = torch.zeros(2, 3, 112, 112), ({0: torch.export.Dim.DYNAMIC},)
    torch.export.save(torch.export.export(reference(), (example,), dynamic_shapes=shapes), "m.pt2")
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


def fit(device: str, out: str = "run", images: Path = PEOPLE, **changes: Any) -> Any:
    """Train. `changes` are to the settings, or else arguments of `train`."""
    options = {name: changes.pop(name) for name in list(changes) if not hasattr(QUICK, name)}
    settings, data = replace(QUICK, **changes), DataSettings("aligned")
    return recognition.train(images, out, settings, data, device=device, **{"jobs": 1} | options)


def learn(device: str, half: str | None = None, **changes: Any) -> str:
    """Train, and require that the loss falls and that the held-out faces are then known."""
    if half:
        use_half(half)
    trained = fit(device, **changes)
    used(device)
    history, least = trained.history, 0.6 if "teacher" in changes else 85
    first, last, clean = (
        *(history.losses[n]["loss"] for n in (0, -1)),
        history.held_out[-1]["clean"],
    )
    note = f"loss {first:.2f} to {last:.2f}, held-out {history.measure} {clean:.2f}"
    assert last < 0.7 * first and clean >= least, note
    score(trained.model, device)
    return note


def export(device: str) -> str:
    """Export what the device trained, and let the ONNX file teach another network there."""
    need("onnx", "onnxruntime", "onnxscript")
    trained = fit(device, onnx=True, compact=True)
    expected = recognition.load_model(trained.model, device)(faces())
    close(recognition.load_model("run/compact.safetensors", device)(faces()), expected, 0.05)
    note = close(recognition.load_model("run/model.onnx")(faces()), expected, 1e-3)
    taught = learn("auto" if device == "cuda" else device, out="student", teacher="run/model.onnx")
    return f"{note}; its student: {taught}"


def embeddings(run: str) -> np.ndarray:
    return recognition.load_model(run, "cpu")(faces())


def resume(device: str, half: str | None = None) -> str:
    """A run that stops and resumes, with loader processes, ends as one that never stopped."""
    if half:
        use_half(half)
    import torch

    from maskgen.recognition.training import loop

    def stop(stage: str, done: float, *_: Any) -> None:
        if stage == "training" and done > 0.6:
            loop.SAVE_SECONDS = 0
        if stage == "training" and done > 0.7:
            raise KeyboardInterrupt

    torch.backends.cudnn.deterministic = True
    run = partial(fit, device, epochs=3, optimizer="sgd", mixed_precision=bool(half))
    run("whole")
    with suppress(KeyboardInterrupt):
        run("parts", progress=stop)
    assert Path("parts/state.pt").exists()
    loop.SAVE_SECONDS = 120
    run("parts", jobs=3)
    used(device)
    return close(embeddings("parts"), embeddings("whole"), 2e-2)


def study(device: str) -> str:
    from maskgen.recognition.settings import StudySettings
    from maskgen.recognition.study.sweep import run_study

    parts = StudySettings(("attention", "comparison"))
    settings, data = replace(QUICK, epochs=1), DataSettings("aligned")
    studied = run_study(PEOPLE, "run", parts, settings, data, device=device, jobs=1)
    used(device)
    assert studied.results and "not run" not in studied.markdown
    return f"{len(studied.results)} models"


def torchrun(count: int, *words: object) -> subprocess.CompletedProcess[str]:
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", count, "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        [sys.executable, *map(str, [*launch, *words])],
        env=os.environ | loopback,
        stderr=subprocess.PIPE,
        text=True,
    )
    print(result.stderr.partition("ChildFailedError")[0][:6000], flush=True)
    return result


def command(device: str) -> str:
    """The command line, under torchrun, on every GPU."""
    import torch

    count = torch.cuda.device_count() if device == "cuda" else 2
    words = ["-m", "maskgen", "train", PEOPLE, "-o", "run", "--aligned", "--device", device]
    words += ["--width", 8, "--depths", "1,1,1,1", "--epochs", 2, "--batch", 4 * count, "-j", 2]
    assert not torchrun(count, *words).returncode, "torchrun failed"
    assert np.isfinite(embeddings("run")).all()
    return f"{count} processes"


def tests(device: str) -> str:
    need("pytest", "hypothesis")
    if device == "cpu":
        raise Skip("they need a GPU")
    import pytest

    class Count:
        passed = 0

        def pytest_runtest_logreport(self, report: Any) -> None:
            self.passed += report.when == "call" and report.passed

    folder, count = Path(__file__).parents[1] / "tests", Count()
    files = [str(path) for path in folder.rglob("*.py") if "needs a CUDA GPU" in path.read_text()]
    words = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp=tmp", "-k", "cuda", *files]
    assert pytest.main(words, [count]) == 0 and count.passed, "pytest failed"
    return f"{count.passed} tests"


def scoring_speed(device: str) -> str:
    import torch

    from maskgen.models.cbam.inference import Scorer
    from maskgen.models.cbam.network import Network

    network, rates = Network(Architecture(crop=None)), []
    batch = np.resize(faces(), (2048 if device == "cuda" else 8, 112, 112, 3))
    for half in False, True:
        scorer = Scorer(network, torch.device(device), half)
        scorer(batch)
        started = time.perf_counter()
        scorer(batch)
        rates.append(f"{len(batch) / (time.perf_counter() - started):,.0f} in {scorer.precision}")
    return ", ".join(rates)


def training_speed(device: str, out: str, **changes: Any) -> str:
    """Time whole runs of steps, with their loaders, once the first batches are used up."""
    batch, warm, steps = (256, 20, 40) if device == "cuda" else (4, 1, 2)
    times: list[float] = []

    def clock(stage: str, *_: Any) -> None:
        if stage == "training":
            times.append(time.perf_counter())
        if len(times) > warm + steps:
            raise KeyboardInterrupt

    if not (many := Path("many")).exists():
        write_people(many, 5 * batch // 4)
    changes |= {"architecture": Architecture(crop=None), "batch": batch, "epochs": 100}
    with suppress(KeyboardInterrupt):
        fit(device, out, many, holdout=0, cache="cache", jobs=None, progress=clock, **changes)
    return f"{batch * steps / (times[-1] - times[warm]):,.0f} {out}"


def speed(device: str) -> str:
    scoring = scoring_speed(device)
    runs = {"unmasked": {"mask_probability": 0}, "half masked": {}}
    training = ", ".join(training_speed(device, name, **own) for name, own in runs.items())
    return f"faces/s of a whole-face CBAM-ResNet50. Scoring: {scoring}. Training: {training}"


CHECKS: dict[str, Callable[[str], str]] = {  # the slowest first
    "torchrun": command,
    "export": export,
    "study": study,
    "tests": tests,
    "resume": resume,
    "resume-fp16": partial(resume, half="float16"),
    "train-teacher": partial(learn, teacher="reference", tie=0.5, mirror=False),
    "train-fp32": partial(learn, mixed_precision=False, jobs=3),
    "train-bf16": partial(learn, half="bfloat16", optimizer="sgd", rate=0.05),
    "train-fp16": partial(learn, half="float16"),
    **{f"train-{head}": partial(learn, head=head) for head in HEADS},
    "score-pt2": score_pt2,
    "score-fp32": partial(score, "reference"),
    "score-bf16": partial(score_half, "bfloat16", 0.1),
    "score-fp16": partial(score_half, "float16", 0.02),
    "score-iresnet": lambda device: score(write_iresnet("m.pth"), device),
    "score-facenet": score_facenet,
    "score-onnx": score_onnx,
    "mtcnn": mtcnn,
    "cam": cam,
    "auto": auto,
}
TIMINGS: dict[str, Callable[[str], str]] = {"speed": speed}
