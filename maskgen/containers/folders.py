"""List the photos in a folder and all folders below it, in a fixed order."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from maskgen.containers.run_file import RUN_FILE, is_run_folder
from maskgen.errors import MaskgenError
from maskgen.files import is_image_name

CONTAINERS = (".rec", ".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def list_images(folder: str | Path) -> list[str]:
    """Return the photos' relative paths."""
    return [name for _, name in walk(folder, Counter())]


def walk(folder: str | Path, skipped: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield each photo's path and its relative path. `skipped` counts all else."""
    return _walk(str(folder), "", (os.path.realpath(folder),), skipped)


def is_litter_folder(name: str) -> bool:
    """Tell folders of thumbnails, editors' copies and maskgen's labels from folders of photos."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "maskgen-labels")


def _walk(
    folder: str, prefix: str, real: tuple[str, ...], skipped: Counter[str]
) -> Iterator[tuple[str, str]]:
    """`real` has the real path of each folder on the way, and lastly of this one."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e.name, _is_folder(e), e.is_symlink()) for e in listing)
    except OSError as error:
        raise MaskgenError(f"cannot list {folder}: {error.strerror}") from error
    if prefix and any(e[0] == RUN_FILE for e in entries) and is_run_folder(Path(folder)):
        skipped["output_folders"] += 1
        return
    for name, is_folder, is_link in entries:
        path = f"{folder}{os.sep}{name}"
        if is_folder and is_litter_folder(name):
            skipped["hidden_folders"] += 1
        elif is_folder:
            # On Windows, a junction does not count as a link.
            resolve = is_link or os.name == "nt"
            target = os.path.realpath(path) if resolve else f"{real[-1].rstrip('/')}/{name}"
            if target not in real:  # or it leads back to a folder above
                yield from _walk(path, f"{prefix}{name}/", (*real, target), skipped)
        elif is_image_name(name):
            yield path, prefix + name
        else:
            skipped["containers" if name.lower().endswith(CONTAINERS) else "other_files"] += 1


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that points at itself
        return False
