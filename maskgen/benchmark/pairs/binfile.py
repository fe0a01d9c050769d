"""Read and write insightface's `.bin`: a pickle of `(images, is_same)`.

A pickle can run code, and even a restricted `Unpickler` hands the file's values to NumPy's
constructors and sizes its buffers as the file says. So this reader walks the opcodes itself. It
builds only bytes, numbers and lists, and it imports and calls nothing that the file names.
"""

import io
import pickle
import pickletools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maskgen.errors import MaskgenError
from maskgen.files import atomic, signature

MAX_BYTES = 8 << 30
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NAMES = {
    *("_codecs.encode", "builtins.bytes", "builtins.bytearray", "numpy.dtype", "numpy.ndarray"),
    *("numpy.core.multiarray._reconstruct", "numpy.core.multiarray.scalar"),
    "numpy.core.numeric._frombuffer",
}
_TYPES = {"b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"}


@dataclass
class _Call:
    """A call that the pickle asks for, noted down and never made."""

    name: str
    arguments: Any = ()
    state: Any = None


def read_bin(path: Path) -> tuple[list[bytes], list[bool]]:
    """Return the encoded images, two for each pair, and whether each pair shows one person."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 30} GB")
        stored, stored_labels = _walk(io.BytesIO(path.read_bytes()))
        if not isinstance(stored, list | tuple):
            raise ValueError("its images are not a list")
        seen: dict[int, bytes] = {}  # an image that is stored once is also held once
        for item in stored:
            if id(item) not in seen:
                seen[id(item)] = _bytes(item)
        if sum(map(len, seen.values())) > 2 * path.stat().st_size:
            raise ValueError("its images are larger than the file")
        images = [seen[id(item)] for item in stored]
        labels = _labels(stored_labels)
    except OSError as error:
        raise MaskgenError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = error if type(error) is ValueError else "its content is damaged"
        raise MaskgenError(f"{path} is not an insightface .bin file: {cause}") from error
    if not labels or len(images) != 2 * len(labels):
        raise MaskgenError(
            f"{path} holds {len(images)} images for {len(labels)} pairs: expected two a pair"
        )
    return images, labels


def write_bin(path: Path, images: Sequence[bytes], same: Sequence[bool]) -> None:
    """Write encoded images, two for each pair, as insightface's evaluator reads them."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        pickle.dump((list(images), [bool(label) for label in same]), file, protocol=4)
        file.write(signature("export").encode())  # readers stop at the end of the pickle


def _walk(stream: io.BytesIO) -> Any:
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[int, Any] = {}
    for code, value in _opcodes(stream):
        if code in _LITERALS or code in _CONSTANTS:
            stack.append(_CONSTANTS.get(code, value))
        elif code in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if value is None else value] = stack[-1]
        elif code in ("GET", "BINGET", "LONG_BINGET"):
            stack.append(memo[value])
        elif code == "MARK":
            outer.append(stack)
            stack = []
        elif code in ("TUPLE", "LIST", "APPENDS"):
            items, stack = stack, outer.pop()
            if code == "APPENDS":
                list.extend(stack[-1], items)
            else:
                stack.append(tuple(items) if code == "TUPLE" else items)
        elif code in ("TUPLE1", "TUPLE2", "TUPLE3"):
            stack[-int(code[-1]) :] = [tuple(stack[-int(code[-1]) :])]
        elif code == "EMPTY_LIST":
            stack.append([])
        elif code == "APPEND":
            list.append(stack[-2], stack.pop())
        elif code in ("GLOBAL", "STACK_GLOBAL"):
            name = ".".join(value.split(" ") if value else [stack.pop(-2), stack.pop()])
            name = name.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
            if name not in _NAMES:
                raise ValueError(f"it asks to run {name[:80]!r}, which was refused")
            stack.append(_Call(name.rpartition(".")[2]))
        elif code == "REDUCE":
            stack[-2:] = [_Call(stack[-2].name, stack[-1])]
        elif code == "BUILD":
            state = stack.pop()
            stack[-1].state = state
        elif code not in ("PROTO", "FRAME"):
            raise ValueError(f"it holds more than images and labels ({code})")
    return stack.pop()


def _opcodes(stream: io.BytesIO) -> Iterator[tuple[str, Any]]:
    """Yield each opcode's name and argument. Python 2's strings come as Latin-1 text."""
    while (code := stream.read(1)) != pickle.STOP:
        opcode = _OPCODES[code]
        if code == pickle.STRING:  # pickletools reads this one as ASCII
            yield opcode.name, stream.readline()[1:-2].decode("unicode_escape")
        else:
            yield opcode.name, opcode.arg.reader(stream) if opcode.arg else None


def _plain_bytes(item: Any) -> bytes:
    """Read bytes as any protocol stores them."""
    for _ in range(2):  # bytearray(encode(text)) is the deepest form
        if isinstance(item, _Call) and item.name in ("encode", "bytes", "bytearray"):
            item = item.arguments[0] if item.arguments else b""
    if isinstance(item, str):
        return item.encode("latin-1")
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    raise ValueError("an image is neither bytes nor an array of bytes")


def _array(item: _Call) -> np.ndarray:
    """Read a NumPy array or scalar of plain numbers, flattened."""
    if item.name == "_reconstruct":
        kind, data = item.state[2], item.state[4]
    elif item.name == "scalar":
        kind, data = item.arguments
    else:
        data, kind = item.arguments[:2]
    code, order = kind.arguments[0], kind.state[1]
    if not isinstance(code, str) or code not in _TYPES or order not in ("<", ">", "|", "="):
        raise ValueError("an array holds something other than numbers")
    return np.frombuffer(_plain_bytes(data), order + code)


def _is_array(item: Any) -> bool:
    return isinstance(item, _Call) and item.name in ("_reconstruct", "scalar", "_frombuffer")


def _bytes(item: Any) -> bytes:
    return _array(item).tobytes() if _is_array(item) else _plain_bytes(item)


def _labels(stored: Any) -> list[bool]:
    values = _array(stored).tolist() if _is_array(stored) else stored
    if not isinstance(values, list | tuple):
        raise ValueError("its labels are not a list")
    values = [_array(value).item() if _is_array(value) else value for value in values]
    if not all(isinstance(value, int | float) and value in (0, 1) for value in values):
        raise ValueError("a label is neither true nor false")
    return [bool(value) for value in values]
