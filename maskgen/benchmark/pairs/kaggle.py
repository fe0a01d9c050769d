"""Kaggle's LFW, which keeps the two kinds of pair in two files of LFW's own rows."""

import re
from pathlib import Path


def with_partner(path: Path) -> list[Path]:
    """Return `matchpairsX.csv` and `mismatchpairsX.csv` for either, and any other file alone."""
    if not re.match("(mis)?matchpairs", path.name):
        return [path]
    both = [path.with_name(prefix + path.name.removeprefix("mis")) for prefix in ("", "mis")]
    return both if all(file.is_file() for file in both) else [path]
