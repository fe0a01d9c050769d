"""The checks and timings of cuda.py. Each takes a device, works in the current folder, and
returns a note. They import torch late, so that the process that starts them need not."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cuda_checks import distilling, ranks, speed
from cuda_checks.common import (
    Skip,
    need,
)
from cuda_checks.scoring import (
    auto,
    cam,
    mtcnn,
    score,
    score_facenet,
    score_half,
    score_onnx,
    score_openvino,
    score_pt2,
    write_iresnet,
)
from cuda_checks.training import export, learn, resume, study
from maskgen.recognition.settings import HEADS


def tests(device: str) -> str:
    need("pytest", "hypothesis")
    if device == "cpu":
        raise Skip("they need a GPU")
    import pytest

    class Count:
        passed = 0

        def pytest_runtest_logreport(self, report: Any) -> None:
            self.passed += report.when == "call" and report.passed

    folder, count = Path(__file__).parents[2] / "tests", Count()
    files = [str(path) for path in folder.rglob("*.py") if "needs a CUDA GPU" in path.read_text()]
    words = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp=tmp", "-k", "cuda", *files]
    assert pytest.main(words, [count]) == 0 and count.passed, "pytest failed"
    return f"{count.passed} tests"


CHECKS: dict[str, Callable[[str], str]] = {  # the slowest first
    "ranks-gloo": partial(ranks.together, "gloo"),
    "ranks-nccl": partial(ranks.together, "nccl"),
    "ranks-command": ranks.command,
    "export": export,
    "study": study,
    "study-parallel": partial(study, parallel=2),
    "tests": tests,
    "graphs": distilling.graphs,
    "distil-checkpoint": partial(distilling.distil, "safetensors"),
    "distil-iresnet": partial(distilling.distil, "pth", half="float16"),
    "distil-openvino": partial(distilling.distil, "xml"),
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
    "score-openvino": score_openvino,
    "score-onnx": score_onnx,
    "mtcnn": mtcnn,
    "cam": cam,
    "ranks-too-many": ranks.too_many,
    "auto": auto,
}
TIMINGS: dict[str, Callable[[str], str]] = {"speed": speed.speed}
