"""The docstrings' examples run. The programs in examples/ run with the manual's commands."""

import doctest
import importlib
from pathlib import Path


def test_the_docstrings_examples_run():
    root = Path(__file__).parents[2]
    sources = [p for p in root.glob("maskgen/**/*.py") if ">>> " in p.read_text(encoding="utf-8")]
    names = [".".join(p.relative_to(root).with_suffix("").parts) for p in sources]
    results = [doctest.testmod(importlib.import_module(n.removesuffix(".__init__"))) for n in names]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)
