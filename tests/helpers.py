"""Small inputs and outputs for the tests of dataset runs."""

import io
import json

import PIL.Image

QUICK = ("--templates", 2, "--jobs", 1)


def head(portrait, shift=0):
    """A 200×200 cut of the portrait with the face at its centre. `shift` makes each one differ."""
    return portrait[22 + shift % 5 : 222 + shift % 5, 120 + shift // 5 % 9 : 320 + shift // 5 % 9]


def encoded(pixels, format="JPEG", **options):
    buffer = io.BytesIO()
    picture = pixels if isinstance(pixels, PIL.Image.Image) else PIL.Image.fromarray(pixels)
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def rows(out):
    return [json.loads(line) for line in (out / "manifest.jsonl").read_bytes().splitlines()]


def statuses(out):
    return {row["source"]: row["status"] for row in rows(out)}
