"""Bytes to upright RGB pixels, and back."""

import io
import re
import struct
import warnings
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

from maskgen.errors import MaskgenError, SettingsError, UnreadableError, is_out_of_memory
from maskgen.files import write_bytes

Image = NDArray[np.uint8]
"""RGB, `(H, W, 3)`, upright."""
Points = NDArray[np.floating[Any]]
"""`(N, 2)`: x and y in pixels."""
Plane = NDArray[np.complexfloating[Any, Any]]
"""Points as x + iy, so that turning and scaling are one multiplication."""

MAX_PIXELS = 200_000_000
QUALITY = 95

_FORMATS = {
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], "JPEG"),
    **dict.fromkeys([".tif", ".tiff"], "TIFF"),
    **dict.fromkeys([".pgm", ".ppm", ".pnm"], "PPM"),
    **{".png": "PNG", ".webp": "WEBP", ".bmp": "BMP", ".gif": "GIF"},
}
_READABLE = tuple(dict.fromkeys(_FORMATS.values()))
# Photos too, though not readable: they get a row that says so, and are not passed over.
_OTHER_PHOTOS = (
    ".heic", ".heif", ".avif", ".jxl", ".jp2",
    ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2",
)  # fmt: skip
_SUFFIXES = (*_FORMATS, *_OTHER_PHOTOS)
# The header of most data sets' files: colour, under 8,192 pixels a side, and with no metadata.
_BARE_JPEG = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF.{10}(\xff\xdb\0C.{65}){1,4}"
    rb"\xff\xc0\0\x11\x08([\0-\x1f].){2}\x03.{9}(\xff\xc4[^\xff]+){1,4}\xff\xda",
    re.DOTALL,
)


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


def is_image_name(name: str) -> bool:
    """Tell whether a file name is that of a photo, and not of a macOS resource fork."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith("._")


def decode(data: bytes) -> Photo:
    """Decode a whole image, or raise `UnreadableError` with the cause."""
    if not data:
        raise UnreadableError("the file is empty")
    if _BARE_JPEG.match(data) and (pixels := _decode_jpeg(data)) is not None:
        return Photo(pixels, "JPEG")
    usual_limit, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", PIL.Image.DecompressionBombWarning)
            return _decode(PIL.Image.open(io.BytesIO(data), formats=_READABLE), data)
    except (PIL.Image.DecompressionBombWarning, PIL.Image.DecompressionBombError) as error:
        raise UnreadableError(
            f"more than {MAX_PIXELS // 10**6} megapixels: scale it down"
        ) from error
    except PIL.UnidentifiedImageError as error:
        raise UnreadableError("not a JPEG, PNG, WebP, BMP, TIFF, GIF or PGM image") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data
        if is_out_of_memory(error):
            raise
        raise UnreadableError(f"truncated or damaged ({error})") from error
    finally:
        PIL.Image.MAX_IMAGE_PIXELS = usual_limit


def _decode_jpeg(data: bytes) -> Image | None:
    """OpenCV is faster than Pillow at this, and applies the EXIF rotation itself."""
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def _decode(file: PIL.Image.Image, data: bytes) -> Photo:
    kind = "JPEG" if file.format == "MPO" else str(file.format)
    opacity = None
    if kind == "JPEG" and file.mode in ("RGB", "L"):
        if (pixels := _decode_jpeg(data)) is None:
            raise ValueError("the JPEG data ends early")
        tagged = any(marker not in ("APP0", "APP14") for marker, _ in getattr(file, "applist", []))
    else:
        file.load()
        with suppress(SyntaxError, struct.error):  # damaged tags leave the pixels sound
            PIL.ImageOps.exif_transpose(file, in_place=True)
        tagged = kind not in ("BMP", "PPM")
        if file.mode == "RGBA":
            both = np.asarray(file)
            pixels, opacity = cv2.cvtColor(both, cv2.COLOR_RGBA2RGB), cv2.extractChannel(both, 3)
        else:
            pixels = _to_rgb(file)
            if file.has_transparency_data:
                opacity = np.asarray(file.convert("RGBA").getchannel("A"))
    return Photo(
        pixels,
        kind,
        opacity,
        grey=file.mode in ("1", "L", "LA", "F") or file.mode.startswith("I"),
        profile=file.info.get("icc_profile") if file.mode not in ("CMYK", "LAB") else None,
        lossless=kind == "WEBP" and b"VP8 " not in data,
        tagged=tagged,
    )


def _to_rgb(image: PIL.Image.Image) -> Image:
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these at 255
        values = np.asarray(image, np.float32)
        top = values.max()
        white = 65535 if image.mode.startswith("I;16") or top > 255 else 255 if top > 1 else 1
        return cv2.cvtColor(cv2.convertScaleAbs(values, alpha=255 / white), cv2.COLOR_GRAY2RGB)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        return np.array(
            ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        )
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def encode(photo: Photo, suffix: str | None = None, comment: str = "") -> bytes:
    """Encode in the format that `suffix` names, or else in the photo's own, with no other tags."""
    kind = photo.format if suffix is None else _FORMATS.get(suffix.lower())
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
        "PNG": {"compress_level": 3},
        "TIFF": {"compression": "tiff_adobe_deflate"},
    }
    tags: dict[str, Any] = {}
    if comment:  # each format takes the one that it knows
        (text := PIL.PngImagePlugin.PngInfo()).add_text("Comment", comment)
        tags = {"pnginfo": text, "comment": comment, "description": comment}
    buffer = io.BytesIO()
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
    """Read an image file as upright RGB `uint8`, `(H, W, 3)`.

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
