"""The same bytes after any interruption, on any number of workers or machines."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import QUICK, contents, encoded, head, statuses, write

from maskgen import ApplySettings, MaskSettings, mask_dataset
from maskgen.dataset.settings import Execution


@pytest.fixture(scope="module")
def many(tmp_path_factory, portrait):
    """Enough photos for several shards, and what an undisturbed run makes of them."""
    folder = tmp_path_factory.mktemp("many")
    write(folder / "in", {f"p{i % 7}/{i}.jpg": encoded(head(portrait, i)) for i in range(390)})
    assert start(folder / "in", folder / "out", "--jobs", 1).wait() == 0
    return folder / "in", contents(folder / "out")


def start(source, out, *options, **arguments):
    words = [
        sys.executable,
        "-m",
        "maskgen",
        "apply",
        source,
        "-o",
        out,
        "--templates",
        2,
        *options,
    ]
    return subprocess.Popen(
        list(map(str, words)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **arguments,
    )


def wait_for_a_shard(out, process):
    while not list(out.glob("*/*.jpg")):
        assert process.poll() is None
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("blow", "message"), [("ctrl-c", "interrupted"), ("kill", ""), ("worker", "a worker died")]
)
def test_a_broken_run_resumes_to_the_same_bytes(many, tmp_path, blow, message):
    source, expected = many
    out = tmp_path / "out"
    process = start(
        source,
        out,
        "--jobs",
        2,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for_a_shard(out, process)
    if blow == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    elif blow == "kill":
        process.kill()
    else:
        max(psutil.Process(process.pid).children(), key=lambda p: p.memory_info().rss).kill()
    output = process.communicate(timeout=60)[0]  # ends only when the workers have, too
    assert process.returncode
    assert message in output
    assert blow == "kill" or ("Traceback" not in output and "Warning" not in output)
    assert not (out / "manifest.jsonl").exists()
    assert "an earlier run" in start(source, out, "--jobs", 1).communicate()[0]
    assert contents(out) == expected


def test_a_full_disk_is_a_clear_error_and_a_resumable_folder(many, tmp_path):
    source, expected = many
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    process = start(source, tmp_path / "out", "--jobs", 2, preexec_fn=limit)
    output = process.communicate()[0]
    assert (process.returncode, "cannot write" in output, "Traceback" in output) == (1, True, False)
    assert start(source, tmp_path / "out", "--jobs", 1).wait() == 0
    assert contents(tmp_path / "out") == expected


def test_a_job_array_combines_into_the_same_dataset(many, cli, tmp_path):
    source, expected = many
    for share in (3, 1, 2, 0):
        assert cli("apply", source, "-o", tmp_path, *QUICK, "--shard", f"{share}/3").exit_code == 0
        assert (tmp_path / "manifest.jsonl").exists() == (contents(tmp_path) == expected)
    assert contents(tmp_path) == expected


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(many, tmp_path):
    from distributed import LocalCluster

    source, expected = many
    with LocalCluster(
        2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        process = start(source, tmp_path, "--scheduler", cluster.scheduler_address)
        wait_for_a_shard(tmp_path, process)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        output = process.communicate(timeout=180)[0]
    assert process.returncode == 0, output
    assert contents(tmp_path) == expected
    assert set(statuses(tmp_path).values()) == {"masked"}


def test_workers_give_the_same_bytes_as_one_process(many, tmp_path):
    source, expected = many
    mask_dataset(source, tmp_path, ApplySettings(MaskSettings(2)), execution=Execution(2))
    assert contents(tmp_path) == expected
