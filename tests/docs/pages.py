"""Read the manual's pages."""

import re
import shlex
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def commands(block):
    """Split a shell block into the words of each command, less a variable set in front."""
    for line in block.replace("\\\n", " ").splitlines():
        for joint, words in groupby(shlex.split(line, comments=True), ("&&", "&").__contains__):
            if not joint:
                first, *rest = words
                yield rest if "=" in first else [first, *rest]
