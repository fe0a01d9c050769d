"""Every command and Python block of the manual runs as it is written, in the order of its page.

The files that the pages name are in conftest.py. The settings are cut down only after they have
checked themselves. `needs_more` says which commands are parsed and not run.
"""

import argparse
import os
import re
import runpy
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from shutil import copytree
from unittest.mock import MagicMock, patch

import click
import pytest
from pages import BLOCK, PAGES, ROOT, commands

from maskgen.cli import main
from maskgen.recognition.settings import StudySettings, TrainSettings

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def needs_more(words):
    """Whether a command needs the network, a GPU, a cluster, or data that has no stand-in."""
    pattern = r"--init imagenet|hf:|--device cuda|--scheduler|^python (benchmarks/|-m face_finder)"
    return re.search(pattern, " ".join(words))


def small_training(settings):
    shape = settings.architecture
    if settings.teacher or not settings.init:  # a later stage of distilling fits the earlier one
        shape = replace(shape, width=2, depths=(1, 1, 1, 1))
    return {"epochs": 1, "batch": min(settings.batch, 6), "architecture": shape}


def small_study(settings):
    return {"seeds": 1, "parts": settings.parts[:1], "crops": settings.crops[:1]}


@pytest.fixture(autouse=True)
def cut_down(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    for kind, smaller in (TrainSettings, small_training), (StudySettings, small_study):

        def check_and_cut(settings, check=kind.__post_init__, smaller=smaller):
            check(settings)
            vars(settings).update(smaller(settings))

        monkeypatch.setattr(kind, "__post_init__", check_and_cut)


def parse(command, words):
    """Return the values of a click command's parameters. Its inputs must exist."""
    while isinstance(command, click.Group):
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
    return command.make_context(None, list(words)).params


def run_maskgen(words, only_parse=False):
    values = parse(main, words)
    if not only_parse:
        main(words, standalone_mode=False)
        for path in (value for value in values.values() if isinstance(value, Path)):
            assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, path
    return subprocess.CompletedProcess(words, 0)


class Parsed(Exception):
    """Stops a script once it has read its arguments."""


def run_script(words, only_parse):
    """Run `python WORDS` in this process, and with it any `python -m maskgen` that it starts."""
    module, start, read = words[0] == "-m", subprocess.run, argparse.ArgumentParser.parse_args
    name, *arguments = words[module:]

    def start_here(words, **options):
        is_ours = list(words[1:3]) == ["-m", "maskgen"]
        return run_maskgen(words[3:]) if is_ours else start(words, **options)

    def read_and_stop(parser):
        raise Parsed(read(parser))

    with pytest.MonkeyPatch.context() as changes:
        changes.setattr(sys, "argv", [name, *arguments])
        changes.setattr(subprocess, "run", start_here)
        changes.syspath_prepend(ROOT / "recipes" if module else (ROOT / name).parent)
        run, target = (runpy.run_module, name) if module else (runpy.run_path, str(ROOT / name))
        if not only_parse:
            return run(target, run_name="__main__")
        if not find_spec("ai_edge_litert"):  # only the finder's recipe needs it
            changes.setitem(sys.modules, "ai_edge_litert.interpreter", MagicMock())
        with patch("argparse.ArgumentParser.parse_args", read_and_stop), pytest.raises(Parsed):
            run(target, run_name="__main__")


def run_command(words):
    """Run or check one command. Return whether it must have given an output."""
    program, *rest = map(os.path.expandvars, words)
    only_parse = needs_more(words)
    match [Path(program).name, *rest]:
        case ["maskgen", *rest] | ["torchrun", "--nproc-per-node", _, "-m", "maskgen", *rest]:
            run_maskgen(rest, only_parse)
            return not only_parse
        case ["python", *rest]:
            run_script(rest, only_parse)
            return not only_parse
        case ["dask", "scheduler" | "worker" as role, *rest]:
            parse(pytest.importorskip(f"distributed.cli.dask_{role}").main, rest)
        case ["pip", "install", *wanted]:
            assert set(re.findall(r"(\w+)[],]", " ".join(wanted))) <= set(EXTRAS)
        case ["cd", folder]:
            assert (ROOT / folder).is_dir()
        case ["check.sh", *_]:
            assert os.access(ROOT / "check.sh", os.X_OK)
        case other:
            assert other[:3] == ["python3", "-m", "venv"], "this test does not know the command"
    return False


def files():
    return {(path, path.stat().st_mtime_ns) for path in Path().rglob("*.*") if path.stat().st_size}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_the_commands_of_a_page_run(page, stand_ins, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(copytree(stand_ins, tmp_path / "work"))
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(PAGES[page]):
        assert language in ("sh", "python", "json", "text"), block
        steps = {"sh": commands(block), "python": [block]}.get(language, [])
        for step in steps:
            before = files()
            try:
                ran = run_command(step) if language == "sh" else exec(step, names) is None
                assert not ran or capsys.readouterr().out or files() - before, "no output"
            except BaseException as error:
                error.add_note(f"in {page}: {step}")
                raise
