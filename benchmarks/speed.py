"""Time every command and every public function, beside MaskTheFace or beside its floor.

    python benchmarks/speed.py DATA --peer COMMAND [--fairface VAL] [--wider SCENES] [--only ...]

Commands are timed whole, with their start-up. The peer uses one core, and is given both. Both tools
keep their compiled bytecode, as they do once pip has installed them.
"""

import os
import tempfile
from pathlib import Path

from peer import Bench, parser
from speed_parts import apply, functions, jobs

PARTS = {
    "lfw": apply.lfw,
    "crops": apply.crops,
    "fairface": apply.fairface,
    "wider": apply.wider,
    "singles": apply.singles,
    "functions": functions.functions,
    "sheets": jobs.sheets,
    "benchmarks": jobs.benchmarks,
    "training": jobs.training,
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
        apply.warm_up(Bench(args.data, args.peer, Path(bytecode)))
        for part in args.only:
            if folders.get(part, args.data) is None:
                print(f"\n{part}: left out, since --{part} is not given")
                continue
            print(f"\n{part}")
            with tempfile.TemporaryDirectory() as scratch:
                PARTS[part](Bench(args.data, args.peer, Path(scratch), folders, args.peer_share))


if __name__ == "__main__":
    main()
