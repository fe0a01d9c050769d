"""Check every CUDA path against the CPU, then time scoring and training.

    python benchmarks/cuda.py [--device cpu] [--jobs N] [--logs FOLDER] [NAME ...]

It needs no data and no network. Each check has a process of its own, so one that crashes or hangs
stops no other. The checks run side by side, and the timings after them, alone. A NAME selects the
rows whose names contain it. The exit status is 1 if a row failed.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cuda_checks import CHECKS, TIMINGS
from cuda_checks.common import Skip, write_people

from maskgen.jobs.workers import usable_cores

HERE = Path(__file__).resolve().parent
SKIPPED = 77


class Row(NamedTuple):
    name: str
    status: str
    seconds: float
    note: str


def run_here(name: str, device: str) -> None:
    """Run one check in the current folder, and leave its note there."""
    try:
        Path("note").write_text((CHECKS | TIMINGS)[name](device))
    except Skip as reason:
        Path("note").write_text(str(reason))
        sys.exit(SKIPPED)


def run_apart(name: str, work: Path, options: argparse.Namespace) -> Row:
    """Run one check in a new process, and print the end of its output if it fails."""
    (folder := work / name).mkdir()
    log, started = (options.logs or work) / f"{name}.log", time.monotonic()
    paths = os.pathsep.join(filter(None, [str(HERE), str(HERE.parent), os.getenv("PYTHONPATH")]))
    threads = {"OMP_NUM_THREADS": "1"} if name in CHECKS else {}
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).resolve(), "--here", "--device", options.device, name],
            cwd=folder,
            env=os.environ | threads | {"PYTHONPATH": paths, "PYTHONFAULTHANDLER": "1"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        process.wait(options.timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGABRT)  # Python then prints where it hung
        process.wait()
    seconds = time.monotonic() - started
    if process.returncode in (0, SKIPPED):
        status = "skipped" if process.returncode else "passed"
        return Row(name, status, seconds, (folder / "note").read_text())
    text = log.read_text(errors="replace").strip()
    print(f"--- {name}\n{text[-1500:]}\n", flush=True)
    note = "timed out" if seconds >= options.timeout else text.rpartition("\n")[2][:100]
    return Row(name, "FAILED", seconds, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CHECKS | TIMINGS))
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="What to check.")
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="Checks at a time.")
    parser.add_argument("--timeout", type=float, default=120, help="Seconds for each check.")
    parser.add_argument("--logs", type=Path, help="Keep each check's output in this folder.")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return run_here(options.names[0], options.device)
    checks, timings = (
        [name for name in names if any(word in name for word in options.names or [""])]
        for names in (CHECKS, TIMINGS)
    )
    if not checks + timings:
        parser.error(f"no check has such a name: give some of {', '.join(CHECKS | TIMINGS)}")
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        work = Path(folder)
        write_people(work / "people", 12)
        rows = list(pool.map(lambda name: run_apart(name, work, options), checks))
        rows += [run_apart(name, work, options) for name in timings]
    for row in rows:
        print(f"{row.name:<22}{row.status:<8}{row.seconds:4.0f} s  {row.note}")
    counts = Counter(row.status for row in rows)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    print(f"On {options.device}: {tally}, in {time.monotonic() - started:.0f} s")
    sys.exit(bool(counts["FAILED"]))


if __name__ == "__main__":
    main()
