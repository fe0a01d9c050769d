"""run.json, by which a folder is known to be maskgen's."""

import json
from pathlib import Path
from typing import Any

RUN_FILE = "run.json"


def read_run(folder: Path) -> dict[str, Any] | None:
    """Return a folder's run.json, if maskgen wrote it."""
    try:
        run = json.loads((folder / RUN_FILE).read_bytes())
        return run if "maskgen" in run["versions"] and "format" in run else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def is_run_folder(folder: Path) -> bool:
    """Tell whether maskgen wrote this folder."""
    return read_run(folder) is not None
