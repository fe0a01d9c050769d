"""`hf:OWNER/REPO/FILE[@REVISION]`: a model file from the Hugging Face Hub."""

import re
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from maskgen.errors import MaskgenError, SettingsError, require

PREFIX = "hf:"


class Download(NamedTuple):
    """A file in the Hub's cache, a short name for it, and the commit that it comes from."""

    path: Path
    name: str
    revision: str


@cache
def download(spec: str, suffixes: tuple[str, ...]) -> Download:
    """Fetch a file with one of `suffixes`, or find it in the cache. No repository's code is run."""
    match = re.fullmatch(rf"{PREFIX}(\w[\w.-]*/(\w[\w.-]*))/([^@\\:]+)(?:@([\w./-]+))?", spec)
    if not match or {"", ".", ".."} & {*match[3].split("/"), *(match[4] or "main").split("/")}:
        raise SettingsError(f"{spec} must have the form {PREFIX}OWNER/REPO/FILE[@REVISION]")
    repository, file = match[1], PurePosixPath(match[3])
    if file.suffix.lower() not in suffixes:
        raise SettingsError(f"{spec} must name a file that ends in {', '.join(suffixes)}")
    hub = require("huggingface_hub", extra="hub")
    try:
        path = Path(hub.hf_hub_download(repository, str(file), revision=match[4]))
        revision = path.parts[-1 - len(file.parts)]  # the cache is snapshots/COMMIT/FILE
        if file.suffix.lower() == ".xml":
            hub.hf_hub_download(repository, str(file.with_suffix(".bin")), revision=revision)
    except Exception as error:  # the hub raises its HTTP client's errors as well as its own
        raise MaskgenError(
            f"cannot download {spec} ({type(error).__name__}): check the name and the connection, "
            "set HF_TOKEN if the repository is gated, or give a local file"
        ) from error
    return Download(path, f"{match[2]}/{file.stem}", revision)
