"""The masking examples and the docstrings' examples run."""

import doctest
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("script", "made"),
    [
        ("mask_one_photo.py", "masked-3.jpg"),
        ("detection_set.py", "mask-set/data.yaml"),
        ("inpainting_pairs.py", "triple.png"),
    ],
)
def test_an_example_runs(tmp_path, script, made):
    subprocess.run([sys.executable, EXAMPLES / script], cwd=tmp_path, check=True)
    assert (tmp_path / made).stat().st_size


def test_the_docstrings_examples_run():
    root = Path(__file__).parents[1]
    sources = [p for p in root.glob("maskgen/**/*.py") if ">>> " in p.read_text(encoding="utf-8")]
    names = [".".join(p.relative_to(root).with_suffix("").parts) for p in sources]
    results = [doctest.testmod(importlib.import_module(n.removesuffix(".__init__"))) for n in names]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)
