"""Training in one process."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cuda_checks.common import PEOPLE, QUICK, close, faces, need, use_half, used
from cuda_checks.scoring import score
from maskgen import recognition
from maskgen.recognition import DataSettings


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
    falls = last < 0.7 * first or changes.get("head") == "sface"  # whose value measures nothing
    assert falls and clean >= least, note
    score(trained.model, device)
    return note


def export(device: str) -> str:
    """Export what the device trained, and let the ONNX file teach another network there."""
    need("onnx", "onnxruntime", "onnxscript")
    trained = fit(device, onnx=True, compact=True)
    expected = recognition.load_model(trained.model, device)(faces())
    close(recognition.load_model("run/compact.safetensors", device)(faces()), expected, 0.05)
    note = close(recognition.load_model("run/model.onnx")(faces()), expected, 1e-3)
    taught = learn(device, out="student", teacher="run/model.onnx")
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


def study(device: str, parallel: int = 1) -> str:
    from maskgen.recognition.settings import StudySettings
    from maskgen.recognition.study.sweep import run_study

    parts = StudySettings(("attention", "comparison"))
    settings, data = replace(QUICK, epochs=1), DataSettings("aligned")
    studied = run_study(
        PEOPLE, "run", parts, settings, data, device=device, jobs=1, parallel=parallel
    )
    if parallel == 1:
        used(device)
    assert studied.results and "not run" not in studied.markdown
    return f"{len(studied.results)} models"
