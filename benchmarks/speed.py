"""Time every command and every public function, beside MaskTheFace or beside its floor.

    python benchmarks/speed.py DATA --peer COMMAND [--fairface VAL] [--wider SCENES] [--only ...]

Commands are timed whole, with their start-up. The peer uses one core, and is given both. Both tools
keep their compiled bytecode, as they do once pip has installed them.
"""

import os
import tempfile
from pathlib import Path

import speed_apply
import speed_functions
import speed_jobs
from peer import Bench, parser

PARTS = {
    "lfw": speed_apply.lfw,
    "crops": speed_apply.crops,
    "fairface": speed_apply.fairface,
    "wider": speed_apply.wider,
    "singles": speed_apply.singles,
    "functions": speed_functions.functions,
    "sheets": speed_jobs.sheets,
    "benchmarks": speed_jobs.benchmarks,
    "training": speed_jobs.training,
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    arguments.add_argument("--fairface", type=Path, help="the folder of FairFace's val photos")
    arguments.add_argument("--wider", type=Path, help="the folder of WIDER FACE's scenes")
    arguments.add_argument(
        "--peer-share",
        type=float,
        default=1,
        help="time the peer on this share of each set, drawn with a fixed seed, and scale it up",
    )
    args = arguments.parse_args()
    folders = {"fairface": args.fairface, "wider": args.wider}
    with tempfile.TemporaryDirectory() as bytecode:
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=bytecode)
        speed_apply.warm_up(Bench(args.data, args.peer, Path(bytecode)))
        for part in args.only:
            if folders.get(part, args.data) is None:
                print(f"\n{part}: left out, since --{part} is not given")
                continue
            print(f"\n{part}")
            with tempfile.TemporaryDirectory() as scratch:
                PARTS[part](Bench(args.data, args.peer, Path(scratch), folders, args.peer_share))


if __name__ == "__main__":
    main()
