"""Time and memory as the input grows, on this machine's workers and on a Dask cluster.

    python benchmarks/scale.py DATA [--records N] [--only PART...] [--probability P]

Each part runs at a tenth of its size too. A million records need 20 GB in the temporary folder.
"""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from peer import MASKGEN, parser, row

from maskgen import find_face, read_image
from maskgen.containers.recordio import frame, make_header
from maskgen.faces.align import align
from maskgen.images import Photo, encode
from maskgen.jobs.runner import SHARD_RESULTS


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def watch(
    *words: object, until: tuple[Path, int] | None = None, workers: Sequence[int] = ()
) -> tuple[float, float, float]:
    """Run `apply`. Return its time, and the peak memory of the parent and of the largest worker.

    `until` kills it when that output folder has that many finished shards. `workers` are the
    processes of a cluster.
    """
    start, peaks = time.perf_counter(), {}
    command = [*MASKGEN, "apply", *map(str, words)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                raise SystemExit(f"{command} failed")
            break
        with suppress(OSError, IndexError, psutil.Error):
            pids = process.pid, *workers, *(child.pid for child in process.children())
            peaks |= {pid: peak_megabytes(pid) for pid in pids}
        if until and next((until[0] / ".maskgen").glob(f"{until[1]}-*"), None):
            process.kill()
            process.wait()
            break
    return time.perf_counter() - start, peaks.pop(process.pid), max(peaks.values(), default=0)


def report(name: str, count: int, seconds: float, *megabytes: float) -> None:
    memory = (f"{peak:.0f} MB" for peak in megabytes)
    row(f"{count:,} {name}", f"{seconds:.1f} s", f"{count / seconds:,.0f}", *memory)


def write_records(path: Path, crops: list[bytes], count: int) -> Path:
    with path.open("wb") as records, path.with_suffix(".idx").open("w") as index:
        for key, crop in zip(range(count), itertools.cycle(crops)):
            index.write(f"{key}\t{records.tell()}\n")
            records.write(frame(make_header(key // 50, key) + crop))
    return path


def folders(photos: list[Path], count: int, out: Path) -> None:
    source = out.with_name(f"{count}-photos")
    for number, photo in zip(range(count), itertools.cycle(photos)):
        (source / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (source / str(number // 100) / f"{number}.jpg").symlink_to(photo)
    report("photos", count, *watch(source, "-o", out, "--jobs", 2))


def local(source: Path, count: int, out: Path) -> None:
    """The run is killed with 5% to go, so its whole time is the sum of two runs."""
    command = source, "-o", out, "--aligned", "--jobs", 2
    first = watch(*command, until=(out, int(0.95 * count / SHARD_RESULTS)))
    second = watch(*command)
    peaks = map(max, first[1:], second[1:])
    report(f"records, resumed in {second[0]:.1f} s", count, first[0] + second[0], *peaks)


def cluster(source: Path, count: int, out: Path, probability: float) -> None:
    from distributed import Client, LocalCluster

    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **places) as dask, Client(dask) as client:
        workers = list(client.run(os.getpid).values())
        options = "--aligned", "--scheduler", dask.scheduler_address, "--probability", probability
        name = "records on Dask" + (
            f", {probability:.0%} of them masked" if probability < 1 else ""
        )
        report(name, count, *watch(source, "-o", out, *options, workers=workers))


def main() -> None:
    parts = ("folders", "local", "cluster")
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--records", type=int, default=10**6, help="the photos are a tenth")
    arguments.add_argument("--probability", type=float, default=1, help="share to mask on Dask")
    args = arguments.parse_args()
    photos = sorted((args.data / "lfw/images").glob("*/*.jpg"))
    found = ((image, find_face(image)) for image in map(read_image, photos[::8]))
    crops = [encode(Photo(align(image, face.five_points), "JPEG")) for image, face in found if face]
    row("Input", "Time", "Images a second", "Peak memory: parent", "Each worker")
    for count in args.records // 10, args.records:
        with tempfile.TemporaryDirectory() as scratch:
            source, out = write_records(Path(scratch, "in.rec"), crops, count), Path(scratch, "out")
            for part in args.only:
                if part == "folders":
                    folders(photos, count // 10, out)
                elif part == "local":
                    local(source, count, out)
                else:
                    cluster(source, count, out, args.probability)
                shutil.rmtree(out)


if __name__ == "__main__":
    main()
