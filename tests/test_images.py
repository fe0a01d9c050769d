"""Decoding: depth, damage, rotation, phone formats, and the host's global state."""

import io
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from helpers import QUICK, encoded, head, rows, write

from maskgen import read_image
from maskgen.errors import UnreadableError
from maskgen.images import decode, extension

JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"comment": "tagged"}]


def gap(first, second):
    return np.abs(first.astype(int) - second).max()


def turned(orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825).update({1: "N"})
    return exif.tobytes()


@pytest.mark.parametrize("bits", [8, 10, 11, 12, 13, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("grey", [False, True])
def test_any_depth_in_a_16_bit_file_keeps_its_brightness(portrait, bits, suffix, grey):
    pixels = head(portrait)[..., [1, 1, 1]] if grey else head(portrait)
    values = (pixels[..., 0] if grey else pixels[..., ::-1]).astype(np.uint16) << (bits - 8)
    assert gap(decode(cv2.imencode(suffix, values)[1].tobytes()).pixels, pixels) <= 1


def test_a_stuck_pixel_does_not_darken_a_12_bit_photo(portrait):
    values = head(portrait)[..., ::-1].astype(np.uint16) << 4
    values[0, 0] = 2**16 - 1
    pixels = decode(cv2.imencode(".png", values)[1].tobytes()).pixels
    assert gap(pixels[1:], head(portrait)[1:]) <= 1


def test_a_16_bit_tiff_whose_white_is_0_is_no_negative(portrait):
    values = ~head(portrait)[..., 1] * np.uint16(257)
    tifffile.imwrite(file := io.BytesIO(), values, photometric="miniswhite")
    assert gap(decode(file.getvalue()).pixels, head(portrait)[..., [1, 1, 1]]) <= 1


@pytest.mark.parametrize(("dimming", "scale"), [(3, 16), (3, 256), (9, 257)])
def test_a_dim_photo_stays_dim(portrait, dimming, scale):
    dim = head(portrait) // dimming
    data = cv2.imencode(".png", dim[..., ::-1].astype(np.uint16) * scale)[1].tobytes()
    assert gap(decode(data).pixels, dim) <= 1


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_12_bit_tiff_is_upright_in_any_layout(portrait, planes, orientation):
    upright = head(portrait)[:190]
    values = np.rot90(upright, orientation == 6).astype(np.uint16) << 4
    values = values.transpose(2, 0, 1) if planes == "separate" else values
    tags = [(0x0112, "H", 1, orientation)]
    tifffile.imwrite(
        file := io.BytesIO(), values, photometric="rgb", planarconfig=planes, extratags=tags
    )
    assert gap(decode(file.getvalue()).pixels, upright) <= 1


def test_transparency_and_floats_keep_their_scale(portrait):
    bgra = np.dstack([portrait[..., ::-1].astype(np.uint16) << 4, np.full((512, 512), 65535, "u2")])
    photo = decode(cv2.imencode(".png", bgra)[1].tobytes())
    assert gap(photo.pixels, portrait) <= 1 and photo.opacity.min() == 255
    floats = portrait[..., 1].astype(np.float32) / 255
    floats[0, :2] = 1.2, np.nan
    assert gap(decode(encoded(floats, "TIFF")).pixels[1:, :, 0], portrait[1:, :, 1]) <= 1


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("damage", ["zeroed", "gap", "half", "cut", "repeated"])
def test_a_jpeg_with_lost_pixels_is_unreadable(portrait, options, mode, damage, capfd):
    data = encoded(PIL.Image.fromarray(portrait).convert(mode), quality=90, **options)
    half = len(data) // 2
    damaged = {
        "zeroed": data[:half] + bytes(4096) + data[half + 4096 :],
        "gap": data[: half - 9000] + data[half:],
        "half": data[:half] + b"\xff\xd9",
        "cut": data[:half],
        "repeated": data[:half] + data[half - 3000 :],
    }
    with pytest.raises(UnreadableError, match="truncated or damaged"):
        decode(damaged[damage])
    assert not capfd.readouterr().err


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xda", b"\xff\xd9"])
@pytest.mark.parametrize("stray", [b"junk", bytes(500), b"\xff" * 9])
def test_stray_bytes_are_harmless_and_hide_no_damage(portrait, options, marker, stray, capfd):
    data = encoded(portrait, **options)
    flawed = data.replace(marker, stray + marker)
    assert (decode(flawed).pixels == np.array(PIL.Image.open(io.BytesIO(data)))).all()
    with pytest.raises(UnreadableError):
        decode(flawed[:9000] + flawed[14000:])
    assert not capfd.readouterr().err


def test_a_video_after_the_picture_counts_as_a_tag(portrait):
    assert decode(encoded(portrait) + b"\0\0\0\x18ftypmp42").tagged


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_every_rotation_tag_is_applied(portrait, format, orientation):
    if orientation in (0, 9) and format in ("TIFF", "AVIF"):
        orientation = 1
    data = encoded(portrait[:32, :48], format, exif=turned(orientation))
    expected = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    assert np.array_equal(decode(data).pixels, expected)


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_a_phone_photo_is_masked_upright_without_its_location(cli, tmp_path, portrait, suffix):
    pillow_heif, upright = pytest.importorskip("pillow_heif"), head(portrait)[:190]
    picture = PIL.Image.fromarray(np.rot90(upright))
    if suffix == "heic":
        picture = pillow_heif.from_pillow(picture)
    picture.save(tmp_path / f"a.{suffix}", quality=90, exif=turned(6))
    cli("apply", tmp_path / f"a.{suffix}", "-o", tmp_path / "out", "--templates", 1, "--jobs", 1)
    data = (tmp_path / f"out/a.{suffix}").read_bytes()
    assert extension(data) == suffix and b"Exif" not in data
    result = decode(data).pixels
    assert np.abs(result[:50].astype(int) - upright[:50]).mean() < 4
    assert result[125, 100, 2] > result[125, 100, 0] + 20


def test_heic_without_the_extra_says_what_to_install(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    photos = write(tmp_path / "in", {"a.heic": b"\0\0\0\x10ftypheic\0\0\0\0"})
    assert cli("apply", photos, "-o", tmp_path / "out", *QUICK).exit_code == 1
    assert "[heic]" in rows(tmp_path / "out")[0]["reason"]


def test_reading_leaves_pillow_and_warnings_alone(tmp_path, portrait, monkeypatch):
    files = {f"a.{kind}": encoded(portrait, kind, exif=turned(6)) for kind in ("png", "jpeg")}
    paths = [write(tmp_path, files) / name for name in files]
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 1000)
    seen, filters = set(), warnings.filters
    with ThreadPoolExecutor(2) as pool:
        reads = [pool.submit(read_image, path) for path in paths * 5]
        while not reads[-1].done():
            seen.add((PIL.Image.MAX_IMAGE_PIXELS, warnings.filters is filters))
    assert seen == {(1000, True)}
    assert all(read.result().shape == portrait.shape for read in reads)
