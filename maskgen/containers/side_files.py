"""Which of a container's other files may be copied beside the masked photos."""

import re
import zlib
from contextlib import suppress

import numpy as np

from maskgen.containers.items import Item, split_key
from maskgen.errors import UnreadableError
from maskgen.faces import find_face
from maskgen.images import Image, decode, open_header

_TEXT = re.compile(
    r"|txt|text|md|rst|bib|cff|csv|tsv|json[l5]?|ndjson|xml|ya?ml|toml|lst|list|md5|sha\d+"
    r"|cls2?|class|labels?|id|idx|index|inx|name|age|gender|caption|transcript"
    r"|pts|lmk|landmarks?|bbox|box|pose|attrs?|ann|meta|info"
)
_ARRAYS = ("npy", "npz", "exr", "pfm", "flo")
_MAX_VECTOR_BYTES = 2**15
_PIXEL_ARRAY = re.compile(rb"u1'|'shape': [^)]*\d\d, [^)]*\d\d")  # bytes, or two long axes
_BINARY = re.compile(rb"[\0-\x08\x0e-\x19]")
_BASE64_PICTURE = re.compile(rb"/9j\\?/[24-7]|iVBORw0KGgo|data:(image|video)/")
_ONE_VALUE = "depth|disp(arity)?|seg(m|mentation)?|semantic|pars(e|ing)|heat"
_MAP_WORDS = re.compile(rf"(?<![a-z])({_ONE_VALUE}|normals?|flow|uv)(map)?(?![a-z])")
_GREY_MAP_WORDS = re.compile(
    rf"(?<![a-z])({_ONE_VALUE}|labels?|mask|matte|alpha|trimap)(map)?(?![a-z])"
)
_GREY_PHOTO_WORDS = re.compile(r"(?<![a-z])(n?ir|infra|therm|gr[ae]y|mono|raw)")


def is_harmless(item: Item) -> bool:
    """Tell labels, notes and maps from all else, which may hold a location or an unmasked face."""
    extensions = split_key(item.name)[1].lower()
    kind = extensions.rpartition(".")[2]
    if kind in _ARRAYS and _MAP_WORDS.search(extensions):
        return True
    try:
        if kind == "npy":  # points or an embedding
            return item.size <= _MAX_VECTOR_BYTES and not _PIXEL_ARRAY.search(item.read()[:128])
        return bool(_TEXT.fullmatch(kind)) and _is_plain_text(item.read())
    except UnreadableError:  # it cannot be copied either, and the attempt will say why
        return True


def _is_plain_text(data: bytes) -> bool:
    is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return (is_utf16 or not _BINARY.search(data)) and not _BASE64_PICTURE.search(data)


def mark_side_pictures(sample: list[Item]) -> None:
    """Make side files of the depth maps, segmentations and the like beside a sample's photos."""
    pictures = [item for item in sample if item.is_image and not item.fault]
    if len(pictures) > 1 and (photos := [item for item in pictures if not _is_map(item)]):
        photos = [item for item in photos if not _holds_measurements(item)] or photos
        for item in pictures:
            item.is_image = item in photos


def _holds_measurements(item: Item) -> bool:
    """Beside an ordinary photo, one channel of 16 bits or more is depth or the like."""
    with suppress(UnreadableError):
        named = _GREY_PHOTO_WORDS.search(split_key(item.name)[1].lower())
        return not named and open_header(item.read()).mode[0] in "IF"
    return False


def _is_map(item: Item) -> bool:
    """Tell a map by its pixels. A name is never enough, since a photo may be called `normal`."""
    extensions = split_key(item.name)[1].lower()
    named, named_grey = _MAP_WORDS.search(extensions), _GREY_MAP_WORDS.search(extensions)
    with suppress(UnreadableError):
        header = open_header(data := item.read())
        if named_grey and header.mode in ("1", "L", "LA", "P"):
            return True
        if header.mode[0] in "IF" and (named or not _GREY_PHOTO_WORDS.search(extensions)):
            return True  # 16 bits or more
        if header.format in ("PNG", "BMP", "PPM", "TIFF"):
            packed = data if header.format == "PNG" else zlib.compress(data, 1)
            lossless = "jpeg" not in str(header.info.get("compression"))
            if lossless and 8 * (len(packed) - 1024) < header.width * header.height:
                return True  # too plain for a photo: it packs into a bit for each pixel
        if named:
            pixels = decode(data).pixels
            is_grey = named_grey and (pixels == pixels[..., :1]).all()
            return bool(is_grey or _holds_normals(pixels) or find_face(pixels) is None)
    return False


def _holds_normals(pixels: Image) -> bool:
    """Tell whether the colours are vectors of length 1, apart from the background's greys."""
    vectors = pixels[::4, ::4].reshape(-1, 3) / 127.5 - 1
    errors = np.abs(np.linalg.norm(vectors[np.ptp(vectors, axis=1) > 0.1], axis=1) - 1)
    return len(errors) > len(vectors) / 20 and bool(np.quantile(errors, 0.75) < 0.05)
