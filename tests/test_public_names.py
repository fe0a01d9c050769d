"""The public API is whole: its types are exported, and its docstrings name their arguments."""

import inspect
import re

import pytest

import maskgen
import maskgen.recognition


def public_objects():
    """Yield every public function and class, and every public method."""
    for module in maskgen, maskgen.recognition:
        for item in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(item) or inspect.isclass(item):
                yield item
            for name, member in vars(item).items() if inspect.isclass(item) else ():
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if inspect.isfunction(function) and (name[0] != "_" or name == "__call__"):
                    yield function


def arguments(item):
    if inspect.isclass(item) and issubclass(item, Exception):
        return []
    return [name for name in inspect.signature(item).parameters if name not in ("self", "cls")]


def test_every_type_in_a_public_signature_is_exported():
    pytest.importorskip("torch")
    exported = {*maskgen.__all__, *maskgen.recognition.__all__}
    for item in public_objects():
        text = str(inspect.signature(item)) if arguments(item) or inspect.isfunction(item) else ""
        assert set(re.findall(r"maskgen\.[a-z_.]+\.([A-Z]\w+)", text)) <= exported, item


def test_every_public_docstring_names_its_arguments():
    pytest.importorskip("torch")
    lacking = [
        f"{item.__qualname__}: {name}"
        for item in public_objects()
        for name in arguments(item)
        if not re.search(rf"`{name}`|\b{name}:", item.__doc__ or "")
    ]
    assert not lacking


def test_the_documented_import_paths_work():
    from maskgen.benchmark.embedder import Embedder
    from maskgen.benchmark.settings import EvalSettings

    assert (Embedder, EvalSettings) == (maskgen.Embedder, maskgen.EvalSettings)
