"""`run_job` under kills, changing inputs and other runs. A stand-in for drawing keeps it quick."""

import errno
import json
import os
import shutil
import tempfile
import tracemalloc
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from helpers import contents, rows, write
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from maskgen import MaskgenError
from maskgen.containers.items import file_item
from maskgen.errors import UnreadableError
from maskgen.jobs import runner
from maskgen.jobs.folder import RunFolder
from maskgen.jobs.job import Job, Task
from maskgen.jobs.parts import LEDGER
from maskgen.jobs.settings import Execution

GARBAGE = b"\0"


@dataclass
class Shout(Job):
    """Writes each text in capitals, with a side file. An empty one gives no output."""

    packs: bool = False

    def targets(self, task):
        return ["all", "count", task.name, f"side/{task.name}"]

    def check(self, task):
        if task.item.read() == GARBAGE:
            raise UnreadableError("it is garbage")

    def work(self, tasks):
        for task, out in tasks:
            row = {"source": task.name, "output": None, "status": "no_face", "faces": []}
            out.rows.append(row)
            try:
                self.check(task)
                data = task.item.read().upper()
            except UnreadableError as error:
                row |= {"status": "unreadable", "reason": str(error)}
                continue
            if data and self.packs:
                row |= {"status": "masked", "output": "all"}
                out.append(None, data)
            elif data:
                row |= {"status": "masked", "output": task.name}
                out.write(task.name, data)
                out.write(f"side/{task.name}", data[::-1])

    def join(self, parts, out):
        if self.packs:
            out.write("all", b"".join(data for part in parts for _, data in part.pieces()))
        return super().join(parts, out)

    def finish(self, manifest, out):
        out.write("count", b"%d" % len(manifest.read_bytes().splitlines()))


def run(source, out, packs=False, shard=None, seed=0, progress=lambda *_: None, **options):
    def tasks():
        names = (p.relative_to(source).as_posix() for p in source.rglob("*") if not p.is_dir())
        return (Task(file_item(f"{source}/{name}", name), name) for name in sorted(names))

    folder = RunFolder(out, "shout", {}, seed, **options)
    return runner.run_job(folder, Shout(packs), tasks, Execution(1, shard=shard), progress)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """Let this many renames and deletions through. After that, nothing reaches the disk."""
    left = [steps]

    def guard(real):
        def step(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            return real(*arguments, **options)

        return step

    with ExitStack() as stack, suppress(Killed):
        for name in "replace", "unlink", "rmdir":
            stack.enter_context(mock.patch.object(os, name, guard(getattr(os, name))))
        yield


NAMES = st.sampled_from(["a", "b", "c", "p/d", "p/e", "q/f"])
TEXTS = st.sampled_from([b"", b"one", b"two", b"three"])


class Reruns(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.source, self.out, self.clock = self.root / "in", self.root / "out", 0
        self.patch = mock.patch.object(runner, "SHARD_RESULTS", 2)
        self.patch.start()

    def teardown(self):
        self.patch.stop()
        shutil.rmtree(self.root)

    @initialize(packs=st.booleans(), files=st.dictionaries(NAMES, TEXTS, min_size=3))
    def begin(self, packs, files):
        self.packs, self.edited = packs, False
        for name, text in (files | {"z": b"last"}).items():
            self.add_or_change(name, text)

    def put(self, path, data):
        path.unlink(missing_ok=True)
        write(path.parent, {path.name: data})
        self.clock += 1
        os.utime(path, (self.clock, self.clock))

    @rule(name=NAMES, text=TEXTS)
    def add_or_change(self, name, text):
        self.put(self.source / name, text)

    @rule(name=NAMES, with_output=st.booleans())
    def remove(self, name, with_output):
        (self.source / name).unlink(missing_ok=True)
        if with_output:
            (self.out / name).unlink(missing_ok=True)

    @rule(name=NAMES)
    def unplug(self, name):
        if (path := self.source / name).exists():
            path.unlink()
            path.symlink_to("nowhere")

    @rule(name=NAMES)
    def spoil(self, name):
        self.put(self.source / name, GARBAGE)

    @rule(pick=st.integers(0, 20), text=st.sampled_from([None, b"", b"xxx"]))
    def damage_or_edit_an_output(self, pick, text):
        names = sorted(set(contents(self.out)) - {"run.json", LEDGER})
        if names := [name for name in names if not name.startswith(".maskgen/")]:
            path = self.out / names[pick % len(names)]
            self.edited |= bool(text)
            path.unlink() if text is None else self.put(path, text)

    @rule(steps=st.integers(0, 25), shard=st.sampled_from([None, None, (0, 2), (1, 2)]))
    def run_and_kill(self, steps, shard):
        with suppress(MaskgenError), killed_after(steps):
            run(self.source, self.out, self.packs, shard)

    @rule(shares=st.sampled_from([[None], [None], [(1, 2), (2, 2)]]), overwrite=st.booleans())
    def run_to_the_end(self, shares, overwrite):
        before = contents(self.out)
        unplugged = [n for n in NAMES.elements if (self.source / n).is_symlink()]
        unplugged += [name for name, data in contents(self.source).items() if data == GARBAGE]
        kept = {name: before[name] for name in unplugged if name in before}
        for shard in shares:
            before = contents(self.out)
            try:
                summary = run(self.source, self.out, self.packs, shard, overwrite=overwrite)
            except MaskgenError as error:
                assert contents(self.out) == before
                gone = [n for n in NAMES.elements if not os.path.lexists(self.source / n)]
                if "would lose it" in str(error):
                    assert self.packs and unplugged
                elif "has been changed" in str(error):
                    assert self.edited and not overwrite
                else:
                    assert any(f"source {name} is no longer" in str(error) for name in gone)
                return
        assert summary.manifest and summary.counts["unreadable"] == len(unplugged)
        shutil.rmtree(self.root / "fresh", ignore_errors=True)
        run(self.source, self.root / "fresh", self.packs)
        after, fresh = contents(self.out), contents(self.root / "fresh")
        assert kept.items() <= after.items()
        if not unplugged:
            assert after == fresh
        elif not self.packs:
            aside = {LEDGER, "manifest.jsonl", *unplugged, *(f"side/{n}" for n in unplugged)}
            assert after | dict.fromkeys(aside) == fresh | dict.fromkeys(aside)


TestReruns = Reruns.TestCase
TestReruns.settings = settings(max_examples=120, stateful_step_count=25)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SHARD_RESULTS", 2)
    return write(tmp_path / "in", {name: name.encode() * 3 for name in "abcdef"})


@pytest.mark.parametrize("packs", [False, True])
def test_a_kill_at_any_step_leaves_every_file_on_record(source, tmp_path, packs):
    changed = write(shutil.copytree(source, tmp_path / "changed"), {"a": b"", "e": b"new"})
    run(changed, tmp_path / "fresh", packs)
    for steps in range(30):
        with killed_after(steps):
            run(source, out := tmp_path / str(steps), packs)
        run(changed, out, packs)
        assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["g", "side/g", "count"])
def test_a_foreign_file_is_safe_after_a_kill_too(source, tmp_path, name):
    with killed_after(5):
        run(source, tmp_path / "out")
    write(source, {"g": b"new"})
    before = contents(write(tmp_path / "out", {name: b"mine"}))
    with pytest.raises(MaskgenError, match=f"{name} is not maskgen's"):
        run(source, tmp_path / "out")
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("packs", [False, True])
def test_an_input_that_cannot_be_read_keeps_its_output_and_is_tried_again(source, tmp_path, packs):
    real, out = open, tmp_path / "out"

    def flaky(path, *arguments, **options):
        if path == f"{source}/c":
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    with mock.patch("builtins.open", flaky):
        assert run(source, out, packs).counts["masked"] == 5
    assert run(source, out, packs).counts["masked"] == 6
    before = contents(out)
    with mock.patch("builtins.open", flaky):
        assert run(source, out, packs).problems == ["c: Input/output error"]
        assert contents(out) == before
        write(source, {"a": b"other"})
        with pytest.raises(MaskgenError, match="would lose it") if packs else ExitStack():
            run(source, out, packs)
    assert b"CCC" in contents(out)["all" if packs else "c"]
    assert rows(out)[2]["status"] == "masked"


@pytest.mark.parametrize(
    ("first", "second"), [(None, None), (None, (1, 2)), ((0, 2), None)], ids=str
)
def test_a_second_run_is_refused(source, tmp_path, first, second):
    def intrude(*_):
        before = contents(tmp_path / "out")
        with pytest.raises(MaskgenError, match="another run is writing"):
            run(source, tmp_path / "out", shard=second)
        assert contents(tmp_path / "out") == before

    assert run(source, tmp_path / "out", shard=first, progress=intrude).counts["masked"] >= 4


def test_shares_at_once_are_one_run_unless_their_settings_differ(source, tmp_path):
    def other_share(stage, done, total, note):
        if done == total:
            with pytest.raises(MaskgenError, match="seed was 0"):
                run(source, tmp_path / "out", shard=(1, 2), seed=1)
            summary = run(source, tmp_path / "out", shard=(1, 2))
            assert (summary.manifest, summary.missing) == (None, [])

    assert run(source, tmp_path / "out", shard=(0, 2), progress=other_share).manifest
    run(source, tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_a_refused_share_leaves_the_lock_of_a_killed_run_as_it_was(source, tmp_path):
    run(source, tmp_path / "out")
    before = contents(write(tmp_path / "out", {".maskgen/lock": b"\0"}))
    with pytest.raises(MaskgenError, match="seed was"):
        run(source, tmp_path / "out", shard=(1, 2), seed=1)
    assert contents(tmp_path / "out") == before


def test_an_incomplete_job_array_names_its_missing_shares(source, tmp_path):
    out = tmp_path / "out"
    assert run(source, out, shard=(4, 5)).missing == [0, 1, 2]
    assert run(source, out, shard=(0, 3)).missing == [1, 2]
    os.utime(source / "a", (1, 1))
    assert [run(source, out, shard=(n, 3)).missing for n in (1, 2, 3)] == [[0, 2], [0], []]
    assert len(rows(out)) == 6


def test_a_ledger_cannot_delete_outside_its_folder(source, tmp_path):
    run(source, tmp_path / "out")
    outside = write(tmp_path, {"mine": b"mine"}) / "mine"
    entry = json.dumps(["x", 0, {"../mine": 0, str(outside): 0}, [], 0, 0, {}, []])
    ledger = tmp_path / "out" / LEDGER
    ledger.write_text(f"{entry}\n{ledger.read_text()}")
    assert run(source, tmp_path / "out").counts["kept"] == 6
    assert outside.exists()


def test_memory_does_not_grow_with_a_tasks_results(tmp_path):
    class Many(Job):
        packs = True

        def work(self, tasks):
            for task, out in tasks:
                for _ in range(task.results):
                    out.append(None, bytes(50_000))
                    out.rows.append({"status": "masked", "faces": "x" * 2000})

    tasks = [Task(file_item(__file__, "a"), str(number), 100) for number in range(10)]
    tracemalloc.start()
    runner.run_job(RunFolder(tmp_path, "many", {}), Many(), lambda: tasks, Execution(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6  # of 52 MB written
