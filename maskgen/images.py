"""Bytes to upright RGB pixels, and back."""

import io
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin
from numpy.typing import NDArray

from maskgen import jpeg
from maskgen.errors import MaskgenError, SettingsError, UnreadableError, is_out_of_memory, require
from maskgen.files import IMAGE_FORMATS, write_bytes

Image = NDArray[np.uint8]
"""RGB, `(H, W, 3)`, upright."""
Points = NDArray[np.floating[Any]]
"""`(N, 2)`: x and y in pixels."""
Plane = NDArray[np.complexfloating[Any, Any]]
"""Points as x + iy, so that turning and scaling are one multiplication."""

MAX_PIXELS = 200_000_000
QUALITY = 95

_PLUGINS = {
    b"\x89P": "Png",
    b"RI": "WebP",
    b"BM": "Bmp",
    b"GI": "Gif",
    b"II": "Tiff",
    b"MM": "Tiff",
}
_UNKNOWN = "not a JPEG, PNG, WebP, HEIC, AVIF, BMP, TIFF, GIF or PGM image"
_ORIENTATION, _BITS_PER_SAMPLE, _PHOTOMETRIC, _PLANES = 0x0112, 0x0102, 0x0106, 0x011C
_DAMAGED_TAGS = (SyntaxError, ValueError, struct.error, Warning)  # they leave the pixels sound
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # by EXIF orientation, for `cv2.flip`


@dataclass(frozen=True)
class Photo:
    """Pixels, and what is needed to store them as they came."""

    pixels: Image
    format: str = "PNG"
    opacity: NDArray[np.uint8] | None = None
    grey: bool = False
    profile: bytes | None = None
    lossless: bool = False
    tagged: bool = False
    """The file held metadata, which may tell where it was taken."""


def _plugin(data: bytes) -> str:
    """Tell the format from a file's first bytes, as the name of Pillow's plugin for it."""
    if data[4:8] == b"ftyp":
        return "Avif" if b"avi" in data[8 : int.from_bytes(data[:4])] else "Heif"
    return "Jpeg" if data[:2] == jpeg.START else _PLUGINS.get(data[:2], "Ppm")


def extension(data: bytes) -> str:
    """Return the usual extension, without a dot, of an encoded image."""
    kind = _plugin(data).upper()
    return next(suffix[1:] for suffix in IMAGE_FORMATS if IMAGE_FORMATS[suffix] == kind)


def open_header(data: bytes) -> PIL.Image.Image:
    """Open an image without decoding it, or raise `UnreadableError`.

    `PIL.Image.open` would apply a limit on pixels that can be changed only for the whole process.
    """
    plugin = _plugin(data)
    try:
        module = require("pillow_heif" if plugin == "Heif" else f"PIL.{plugin}ImagePlugin", "heic")
        return getattr(module, f"{plugin}ImageFile")(io.BytesIO(data))
    except SyntaxError as error:
        raise UnreadableError(_UNKNOWN if plugin == "Ppm" else _cause(error)) from error
    except Exception as error:
        raise UnreadableError(_cause(error)) from error


def decode(data: bytes) -> Photo:
    """Decode a whole image, or raise `UnreadableError` with the cause."""
    if not data:
        raise UnreadableError("the file is empty")
    if (pixels := jpeg.decode_bare(data)) is not None:
        return Photo(pixels, "JPEG")
    try:
        return _decode_jpeg(data) if data.startswith(jpeg.START) else _decode_other(data)
    except Exception as error:  # decoders raise many types on damaged data
        if is_out_of_memory(error):
            raise
        raise UnreadableError(_cause(error)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, PIL.Image.DecompressionBombError):  # TIFF and WebP keep Pillow's limit
        return f"too large: scale it down ({error})"
    return str(error) if isinstance(error, MaskgenError) else f"truncated or damaged ({error})"


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"more than {MAX_PIXELS // 10**6} megapixels: scale it down")


def _decode_jpeg(data: bytes) -> Photo:
    file = jpeg.parse(data)
    _check_size(*file.size)
    pixels, exif = jpeg.decode(file), PIL.Image.Exif()
    if pixels.shape[2] == 4:
        inks = PIL.Image.frombytes("CMYK", file.size, pixels.tobytes(), "raw", "CMYK;I")
        inks.info["icc_profile"] = file.profile
        pixels = _to_rgb(inks)
    with suppress(*_DAMAGED_TAGS):
        exif.load(file.exif)
        pixels = _upright(pixels, exif)
    profile = file.profile if file.profile and file.channels < 4 else None
    return Photo(pixels, "JPEG", grey=file.channels == 1, profile=profile, tagged=file.tagged)


def _decode_other(data: bytes) -> Photo:
    file = open_header(data)
    _check_size(*file.size)
    kind, deep = str(file.format), _deep_colors(file, data) if "RGB" in file.mode else None
    file.load()  # this turns a TIFF upright and drops its tag; `deep` is upright already
    if deep is not None:
        pixels = np.dstack([_to_8_bits(part) for part in np.dsplit(deep, [3]) if part.size])
    elif file.mode == "RGBA":
        pixels = np.asarray(file)
    else:
        pixels = _to_rgb(file)
        if file.mode.startswith("I") and getattr(file, "tag_v2", {}).get(_PHOTOMETRIC) == 0:
            pixels = ~pixels  # white is 0, which Pillow heeds only up to 8 bits
        if file.has_transparency_data:
            pixels = np.dstack([pixels, np.asarray(file.convert("RGBA"))[..., 3]])
    with suppress(*_DAMAGED_TAGS):
        pixels = _upright(pixels, file.getexif())
    opacity = None
    if pixels.shape[2] == 4:
        pixels, opacity = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
    return Photo(
        pixels,
        kind,
        opacity,
        grey=file.mode in ("1", "L", "LA", "F") or file.mode.startswith("I"),
        profile=file.info.get("icc_profile") if file.mode not in ("CMYK", "LAB") else None,
        lossless=kind == "WEBP" and b"VP8 " not in data,
        tagged=_is_tagged(file),
    )


def _is_tagged(file: PIL.Image.Image) -> bool:
    if isinstance(file, PIL.PngImagePlugin.PngImageFile):
        return bool(file.text or file.private_chunks or file.is_animated or "exif" in file.info)
    return file.format not in ("BMP", "PPM")


def _upright(pixels: NDArray[Any], exif: PIL.Image.Exif) -> NDArray[Any]:
    orientation = exif.get(_ORIENTATION)
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIPS[orientation]) if orientation in _FLIPS else pixels


def _deep_colors(file: Any, data: bytes) -> NDArray[np.uint16] | None:
    """Return the RGB or RGBA of a 16-bit file, of which Pillow would keep only the upper 8 bits."""
    tiff = file.format == "TIFF" and 16 in file.tag_v2.get(_BITS_PER_SAMPLE, ())
    png = file.format == "PNG" and data[24] == 16
    if not (tiff or png or (file.format == "PPM" and b"65535" in data[:100])):
        return None
    if tiff and file.tag_v2.get(_PLANES) == 2:  # OpenCV scrambles separate planes
        import tifffile

        return _upright(np.dstack(list(tifffile.imread(io.BytesIO(data), key=0))), file.getexif())
    stored = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    return stored[..., [2, 1, 0, 3][: stored.shape[2]]]


def _to_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale by the bits that are in use: sensors store 10, 12 or 14 in files of 16."""
    stuck = values == 2**16 - 1  # a few such pixels are a sensor's faults
    top = int(values.max(initial=0, where=~stuck) if stuck.mean() < 1e-3 else values.max())
    bits = max(top.bit_length(), 8)
    if bits % 2 and top < 0.94 * 2**bits:  # odd depths are rare: believe only one that is filled
        bits += 1
    if top > 255 and not (values % 257).any():  # 8 bits, stretched to 16, however dark
        bits = 16
    return cv2.convertScaleAbs(values, alpha=255 / (2**bits - 1))


def _to_rgb(image: PIL.Image.Image) -> Image:
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
        if image.mode == "F" and values.max() < 4:  # white is 1, and highlights may pass it
            values = values.clip(0, 1) * 255
        return cv2.cvtColor(_to_8_bits(values), cv2.COLOR_GRAY2RGB)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        return np.array(
            ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        )
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def encode(photo: Photo, suffix: str | None = None, comment: str = "") -> bytes:
    """Encode in the format that `suffix` names, or else in the photo's own, with no other tags."""
    kind = photo.format if suffix is None else IMAGE_FORMATS.get(suffix.lower())
    if kind is None:
        raise SettingsError(f"cannot write a {suffix!r} image: end the name in .png or .jpg")
    grey = photo.grey or (suffix or "").lower() == ".pgm"
    if kind == "JPEG" and not (
        grey or photo.profile or comment
    ):  # the same bytes as Pillow's, sooner
        pixels = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2BGR)
        done, data = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))
        if done:
            return data.tobytes()
    image = PIL.Image.fromarray(photo.pixels)
    if grey:
        image = image.convert("L")
    if photo.opacity is not None and kind not in ("JPEG", "PPM"):
        image.putalpha(PIL.Image.fromarray(photo.opacity))
    options: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": QUALITY},
        "WEBP": {
            "quality": QUALITY,
            "lossless": photo.lossless,
            "exact": True,
            "xmp": comment.encode(),
        },
        "AVIF": {"quality": 90, "speed": 8, "max_threads": 1, "xmp": comment.encode()},
        "PNG": {"compress_level": 3},
        "TIFF": {"compression": "tiff_adobe_deflate"},
    }
    tags: dict[str, Any] = {}
    if comment:  # each format takes the one that it knows
        (text := PIL.PngImagePlugin.PngInfo()).add_text("Comment", comment)
        tags = {"pnginfo": text, "comment": comment, "description": comment}
    buffer = io.BytesIO()
    if kind == "HEIF":  # registering the format would change what the host's Pillow opens
        image.info["icc_profile"] = photo.profile
        heif = require("pillow_heif", extra="heic").from_pillow(image)
        heif.save(buffer, quality=75, enc_params={"preset": "fast"})
    else:
        image.save(buffer, kind, icc_profile=photo.profile, **tags, **options.get(kind, {}))
    return buffer.getvalue()


def read_photo(path: str | Path) -> Photo:
    """Read an image file with its transparency and format."""
    try:
        return decode(Path(path).read_bytes())
    except OSError as error:
        raise UnreadableError(f"cannot read {path}: {error.strerror}") from error
    except UnreadableError as error:
        raise UnreadableError(f"cannot read {path}: {error}") from error


def read_image(path: str | Path) -> Image:
    """Return the image file at `path` as upright RGB `uint8`, `(H, W, 3)`.

    Raises `MaskgenError` if the file is not a whole image.

    >>> read_image(sample_portrait()).shape
    (512, 512, 3)
    """
    return read_photo(path).pixels


def write_image(path: str | Path, pixels: Image) -> None:
    """Write RGB pixels in the format that the file name asks for."""
    write_bytes(Path(path), encode(Photo(pixels), Path(path).suffix))


def as_image(image: Image | PIL.Image.Image) -> Image:
    """Return a grey, RGB or RGBA array, or a PIL image, as RGB `uint8`, `(H, W, 3)`."""
    if isinstance(image, PIL.Image.Image):
        return _to_rgb(PIL.ImageOps.exif_transpose(image))
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size:
        if image.ndim == 2 or image.shape[2:] == (1,):
            return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        if image.shape[2:] in ((3,), (4,)):
            return np.ascontiguousarray(image[..., :3])
    found = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image)
    raise MaskgenError(f"an image is a PIL image or a uint8 array of shape (H, W, 3), not {found}")


def to_plane(points: Points) -> Plane:
    """Turn (N, 2) points into N complex numbers."""
    return np.ascontiguousarray(points, float).view(complex)[:, 0]


def sample_portrait() -> Path:
    """Return the path of scikit-image's public-domain portrait, NASA's Eileen Collins."""
    from importlib.metadata import distribution

    packages = Path(str(distribution("scikit-image").locate_file("")))
    for path in packages.glob("*skimage*/data/astronaut.png"):  # its package depends on the version
        return path
    raise MaskgenError("this scikit-image has no sample portrait: give a photo of your own")
