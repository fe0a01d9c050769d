"""Ordinary photos that break other tools, through the command line."""

import os
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageCms
import pytest
from helpers import QUICK, contents, encoded, head, rows, statuses, write
from hypothesis import given
from hypothesis import strategies as st

from maskgen import read_image
from maskgen.errors import UnreadableError
from maskgen.images import Photo, decode, encode

MOUTH, HAIR = (slice(118, 132), slice(90, 115)), slice(0, 50)


@pytest.fixture
def run(cli, tmp_path):
    def run(files, *options, code=0):
        result = cli(
            "apply",
            write(tmp_path / "in", files),
            "-o",
            tmp_path / "out",
            "--jobs",
            1,
            "--templates",
            1,
            *options,
        )
        assert result.exit_code == code, result.output
        return tmp_path / "out"

    return run


def is_blue(pixels):
    red, _, blue = pixels[MOUTH].mean(axis=(0, 1))[:3]
    return blue > red + 20


def gps(orientation=1):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825).update({1: "N", 2: (48.0, 51.0, 29.0)})
    return exif


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (8, 3), (3, 2)])
def test_a_rotated_photo_comes_out_upright_without_its_location(
    run, portrait, format, orientation, turns
):
    upright = head(portrait)[:190]
    name = f"a.{format.lower()}"
    out = run({name: encoded(np.rot90(upright, turns), format, exif=gps(orientation).tobytes())})
    result = PIL.Image.open(out / name)
    assert not {0x0112, 0x8825} & set(result.getexif())
    assert is_blue(np.array(result))
    assert np.abs(np.array(result)[HAIR].astype(int) - upright[HAIR]).mean() < 8


@pytest.mark.parametrize("options", [("--no-face", "copy"), ("--probability", 0)])
def test_a_photo_that_is_carried_through_loses_its_location_too(run, portrait, options):
    plain = encoded(portrait[300:, 300:])
    out = run({"a.jpg": encoded(portrait[300:, 300:], exif=gps()), "b.jpg": plain}, *options)
    assert not PIL.Image.open(out / "a.jpg").getexif()
    assert (out / "b.jpg").read_bytes() == plain


@pytest.mark.parametrize("look", ["natural", "paper"])
@pytest.mark.parametrize(
    ("name", "mode", "format"),
    [
        ("a.jpg", "L", "JPEG"),
        ("a.jpg", "RGB", "JPEG"),
        ("a.png", "RGB", "PNG"),
        ("a.pgm", "L", "PPM"),
    ],
)
def test_a_grey_photo_gets_a_grey_mask(run, portrait, name, mode, format, look):
    grey = PIL.Image.fromarray(head(portrait)).convert("L").convert(mode)
    out = run({name: encoded(grey, format)}, "--look", look)
    assert PIL.Image.open(out / name).mode == mode
    pixels = read_image(out / name)
    assert np.ptp(pixels, axis=2).max() <= 1
    assert (
        np.abs(pixels[MOUTH][..., 0].astype(int) - np.array(grey.convert("L"))[MOUTH]).mean() > 10
    )


def test_every_format_and_mode_keeps_its_colours(run, portrait):
    pixels = head(portrait)
    picture = PIL.Image.fromarray(pixels)
    files = {
        "cmyk.jpeg": encoded(picture.convert("CMYK"), quality=95),
        "cmyk.tif": encoded(picture.convert("CMYK"), "TIFF"),
        "palette.png": encoded(picture.quantize(), "PNG"),
        "palette.gif": encoded(picture, "GIF"),
        "deep.png": cv2.imencode(".png", pixels[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        "deep.tif": cv2.imencode(".tif", pixels[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        "progressive.JPG": encoded(picture, progressive=True, quality=95),
        "png-in-disguise.jpg": encoded(picture, "PNG"),
        "a.webp": encoded(picture, "WEBP", quality=95),
        "a.bmp": encoded(picture, "BMP"),
    }
    out = run(files)
    for name in files:
        result = read_image(out / name)
        assert is_blue(result), name
        assert np.abs(result[HAIR].astype(int) - pixels[HAIR]).mean() < 5, name


@pytest.mark.parametrize("suffix", [".png", ".pgm", ".tif"])
def test_sixteen_bit_grey_is_not_clipped(portrait, suffix):
    grey = portrait[..., 1]
    data = cv2.imencode(suffix, grey.astype(np.uint16) * 257)[1].tobytes()
    assert (decode(data).pixels[..., 0] == grey).all()


@pytest.mark.parametrize(
    ("format", "options"), [("PNG", {}), ("WEBP", {"lossless": True, "exact": True}), ("TIFF", {})]
)
def test_transparency_profile_and_far_pixels_are_kept(run, portrait, format, options):
    rgba = np.dstack([head(portrait), np.tile(np.arange(200, dtype=np.uint8), (200, 1))])
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    name = f"a.{format.lower()}"
    result = PIL.Image.open(
        run({name: encoded(rgba, format, icc_profile=profile, **options)}) / name
    )
    assert result.info["icc_profile"] == profile
    assert (np.array(result)[..., 3] == rgba[..., 3]).all()
    assert (np.array(result)[HAIR] == rgba[HAIR]).all()


def test_names_and_places_are_kept_and_litter_is_passed_over(cli, tmp_path, portrait, monkeypatch):
    names = [
        "Robert_Downey_Jr._0001.jpg",
        "José 张伟.jpg",
        "a b/c/d/e/f.jpg",
        "x.jpg/y.jpg",
        ".dot.jpg",
        "a.jpg",
        "a.png",
        "l" * 251 + ".jpg",
        os.fsdecode(b"caf\xe9.jpg"),
    ]
    litter = [".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt", "__MACOSX/b.jpg", ".git/c.jpg"]
    write(
        tmp_path / "in", dict.fromkeys(names, encoded(head(portrait))) | dict.fromkeys(litter, b"x")
    )
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    result = cli("apply", "../in/", "-o", "out", *QUICK)
    assert result.exit_code == 0
    assert "4 passed over: not photos" in result.output
    assert statuses(tmp_path / "here/out") == dict.fromkeys(names, "masked")
    assert contents(tmp_path / "here/out").keys() & {*names, *litter} == set(names)


def test_bad_files_get_a_row_and_the_run_goes_on(run, portrait, tmp_path):
    whole = encoded(head(portrait))
    huge = bytearray(encoded(head(portrait), "PNG"))
    huge[16:24] = struct.pack(">II", 15000, 14000)
    huge[29:33] = struct.pack(">I", zlib.crc32(huge[12:29]))
    files = {
        "empty.jpg": b"",
        "cut.jpg": whole[:-900],
        "cut.png": encoded(head(portrait), "PNG")[:-900],
        "text.jpg": b"hello",
        "phone.HEIC": b"\0\0\0\x18ftypheic",
        "huge.png": huge,
        "whole.jpg": whole,
    }
    write(tmp_path / "in", files)
    (tmp_path / "in/dangling.jpg").symlink_to("nowhere")
    os.mkfifo(tmp_path / "in/pipe.jpg")
    found = {row["source"]: row for row in rows(run({}, code=1))}
    assert found.pop("whole.jpg")["status"] == "masked"
    assert len(found) == 8
    assert {(row["status"], row["output"]) for row in found.values()} == {("unreadable", None)}
    for name, cause in {
        "empty.jpg": "empty",
        "cut.jpg": "truncated",
        "huge.png": "200 megapixels",
    }.items():
        assert cause in found[name]["reason"]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM"])
@given(place=st.integers(0, 600), noise=st.binary(min_size=1, max_size=3))
def test_a_damaged_file_is_pixels_or_a_clear_error(portrait, format, place, noise):
    data = bytearray(encoded(portrait[:24, :24], format))
    data[place : place + len(noise)] = noise
    try:
        assert decode(bytes(data)).pixels.shape[2] == 3
    except UnreadableError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("choice", "status", "written"),
    [("skip", "no_face", False), ("copy", "no_face", True), ("centre", "masked", True)],
)
def test_no_face_is_always_recorded(run, portrait, choice, status, written):
    out = run(
        {"a.jpg": encoded(head(portrait)), "b.jpg": encoded(portrait[300:, 300:])},
        "--no-face",
        choice,
    )
    row = rows(out)[1]
    assert (row["status"], bool(row["output"]), (out / "b.jpg").exists()) == (
        status,
        written,
        written,
    )
    assert "no face" in row["reason"]
    assert [face["found_by"] for face in row["faces"]] == ["centre"] * (choice == "centre")


def test_a_large_photo_keeps_its_resolution(run, portrait):
    photo = np.full((3000, 4000, 3), 90, np.uint8)
    photo[500:700, 2800:3000] = head(portrait)
    result = read_image(run({"a.bmp": encoded(photo, "BMP")}) / "a.bmp")
    assert is_blue(result[500:700, 2800:3000])
    result[500:700, 2800:3000] = head(portrait)
    assert (result == photo).all()


def test_damaged_tags_do_not_make_a_sound_picture_unreadable(portrait):
    data = encoded(portrait[:24, :24], "PNG", exif=b"Exif\0\0rubbish!")
    assert (decode(data).pixels == portrait[:24, :24]).all()


def test_both_jpeg_paths_agree_with_pillow(portrait):
    bare = encoded(portrait, quality=95)
    assert encode(Photo(portrait, "JPEG")) == bare
    start = bare.index(b"\xff\xda")
    late_comment = bare[:start] + b"\xff\xfe\0\x06home" + bare[start:]
    assert (decode(bare).tagged, decode(late_comment).tagged) == (False, True)
    assert (decode(bare).pixels == decode(late_comment).pixels).all()


def test_a_lack_of_memory_is_not_blamed_on_the_photo(cli, tmp_path, portrait, monkeypatch):
    monkeypatch.setattr("simplejpeg.decode_jpeg", lambda *_: cv2.resize(portrait, (2**24, 2**24)))
    write(tmp_path / "in", {"a.jpg": encoded(portrait, exif=gps())})
    result = cli("apply", tmp_path / "in", "-o", tmp_path / "out", *QUICK)
    assert (result.exit_code, "out of memory" in result.output) == (1, True)
    assert not (tmp_path / "out/manifest.jsonl").exists()
