"""Failures that the user can act on."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType


class MaskgenError(Exception):
    """A failure whose message names the file, the cause and the fix."""


class SettingsError(MaskgenError, ValueError):
    """A setting or an argument is out of range, or contradicts another."""


class UnreadableError(MaskgenError):
    """A file or a record is not a whole image."""


class NoFaceError(MaskgenError):
    """The picture shows no face that the detector can find."""


def some(items: Sequence[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def printable(text: str, mark: str = "?") -> str:
    """Replace control codes, which a terminal would obey, by `mark`."""
    return "".join(c if c.isprintable() else mark for c in text)


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether Python, OpenCV or torch could not allocate memory, on any device."""
    causes = (
        "Insufficient memory", "can't allocate memory", "Allocator: not enough memory",
        "CUDA out of memory", "CUDA error: out of memory", "STATUS_ALLOC_FAILED",
        "MPS backend out of memory",
    )  # fmt: skip
    ours = isinstance(error, MaskgenError)
    return isinstance(error, MemoryError) or (not ours and any(c in str(error) for c in causes))


@contextmanager
def out_of_memory(message: str) -> Iterator[None]:
    """Report a lack of memory as such, also where a reader has taken it for a damaged file."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, MaskgenError) else error
        if cause and is_out_of_memory(cause):
            raise MaskgenError(f"out of memory {message}") from cause
        raise


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MaskgenError(
            f"this needs {error.name}, which is not installed: run {_install_command(extra)}"
        ) from error


def _install_command(extra: str) -> str:
    """Name the wheel or the repository that maskgen came from, if it was not a folder."""
    import json
    import shlex
    from importlib.metadata import distributions

    for package in distributions(name="maskgen"):
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if "url" in origin and "dir_info" not in origin:
            url = origin["url"]
            if vcs := origin.get("vcs_info"):  # older pips refuse this form without a host
                url = url.replace("file:///", "file://localhost/")
                url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
            return "pip install " + shlex.quote(f"maskgen[{extra}] @ {url}")
    return f'pip install ".[{extra}]" in the maskgen folder'
