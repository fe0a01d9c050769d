"""The natural look: a shell on the head, in the photo's light, as its camera would show it."""

import hashlib
import math
from bisect import bisect_left

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.faces import Face
from maskgen.images import Image, Plane, to_plane
from maskgen.masking.choice import Draw
from maskgen.masking.natural import cloth, shell
from maskgen.masking.natural.camera import Camera, add_grain, blur
from maskgen.masking.natural.glasses import uncover_glasses
from maskgen.masking.natural.head import Head
from maskgen.masking.natural.lamp import Lamp, read_skin
from maskgen.masking.natural.straps import draw_straps, light_straps, strap_paths
from maskgen.masking.warp import Canvas, Layer, edge_blur, enlargement
from maskgen.settings import MaskSettings
from maskgen.steps import Steps
from maskgen.templates.fabric import WIDTHS, Fabric

_SHARP_FACE = 42  # the eye distance, in pixels, from which the edge widens no more
_WARP_VARIANCE = 0.3  # the blur that interpolation has already added, in square pixels
# Fabric is shaded at this many texels across, for each blur radius in an eye distance. Enlarging it
# then makes it as soft as the face. A large face has finer detail than its eyes' blur suggests.
_TEXELS = 1.45
_NECK = (-0.72, 2.4, 1), (0, 2.5, 0.6), (0.72, 2.4, 1)


def natural_layer(
    image: Image,
    face: Face,
    fabric: Fabric,
    draw: Draw,
    settings: MaskSettings,
    pattern: Image | None,
) -> Steps[Layer]:
    """Return the mask, its straps and its shadow, ready to be laid on the photo."""
    head, landmarks = Head.of(face.landmarks, face.depth), to_plane(face.landmarks)
    yield
    camera = Camera.of(image, face.landmarks, head.unit)
    yield
    skin = read_skin(image, head)
    yield
    lamp = Lamp.of(skin, head, camera, settings.alpha)
    yield
    digest = hashlib.shake_128(b"%d" % draw.fold_seed).digest(cloth.QUIRKS + shell.QUIRKS)
    quirks = np.frombuffer(digest, np.int8) / 128
    surface = shell.Surface.fit(fabric.shell, head, draw, quirks[cloth.QUIRKS :])

    # The boundary blur hides a seam. On a large, sharp face it would itself give the mask away.
    softness = edge_blur(settings, head.unit) / max(head.unit / _SHARP_FACE, 1)
    lens = math.sqrt(max(camera.blur**2 - _WARP_VARIANCE, 0))
    edge = math.hypot(lens, 0.7 * softness)
    yield
    outline = surface.outline((quirks[1:] + quirks[:-1]) * (0.016 * (1 - fabric.shell.stiffness)))
    yield
    paths = strap_paths(landmarks, head, surface, fabric)
    extent = np.concatenate([outline, outline + 0.16 * head.unit * head.down, paths.ravel()])
    zoom = enlargement(settings, head.unit) * 0.58
    canvas = Canvas.around(extent, 2 * edge + 1 + head.unit / 30, image.shape, zoom)

    finer = min(max(head.unit / 46, 1), 1.7) * min(canvas.zoom, 1.5)
    width = WIDTHS[bisect_left(WIDTHS[:-1], _TEXELS * finer * head.unit / camera.blur)]
    yield
    folds = quirks[: cloth.QUIRKS].tolist()
    flat = yield from cloth.shade(fabric, surface, lamp, draw, pattern, width, folds)
    flat = blur(flat, 0.6 if lens > 0.85 else 0)
    yield
    nodes, sources = surface.sources(canvas, width)
    yield
    layer = canvas.sample(flat, nodes, sources)
    yield
    covered = _soften(cv2.min(cv2.extractChannel(layer, 3), _filled(canvas, outline)), edge)
    yield
    if draw.wear == "correct":
        uncover_glasses(image, landmarks, head, canvas, covered)

    yield
    cords = draw_straps(canvas, paths, fabric.strap_width * head.unit)
    cords = cv2.multiply(_soften(cords, lens) if lens > 0.85 else cords, ~covered, scale=1 / 255)
    yield
    light_straps(image, canvas, layer, cords, covered, lamp, fabric.strap_color)
    colors, opacity = cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), covered + cords
    if camera.grain > 1.3:  # much of what is measured is the skin's own texture
        colors = add_grain(colors, 0.5 * camera.grain, draw.grain_seed)
    yield
    unshaded = _shadow(opacity, canvas, head, landmarks, lamp)
    showing = cv2.multiply(~opacity, unshaded, scale=1 / 255)
    return Layer(canvas, colors, opacity, showing, covered, skin[None])


def _soften(plane: NDArray[np.uint8], sigma: float) -> NDArray[np.uint8]:
    """Blur an edge. A wide blur is a box, whose cost does not grow with its width."""
    return blur(plane, sigma) if sigma < 2 else cv2.blur(plane, (2 * round(1.7 * sigma) - 1,) * 2)


def _filled(canvas: Canvas, outline: Plane) -> NDArray[np.uint8]:
    plane = np.zeros(canvas.size[::-1], np.uint8)
    return cv2.fillPoly(plane, [canvas.corners(outline, 16)], 255, cv2.LINE_AA, 4)


def _shadow(
    opacity: NDArray[np.uint8], canvas: Canvas, head: Head, landmarks: Plane, lamp: Lamp
) -> NDArray[np.uint8]:
    """Return the light left to the photo, from 0 to 255: less along the rim and under the chin."""
    scale = min(max(18 / head.unit, 0.3), 64 / head.unit, 1)
    size = (math.ceil(canvas.width * scale), math.ceil(canvas.height * scale))
    unit, small = head.unit * scale, cv2.resize(opacity, size)
    fall = (0.025 - 0.15 * complex(lamp.toward[1], -lamp.toward[0])) * head.down * unit
    cast = cv2.warpAffine(small, np.array([(1, 0, fall.real), (0, 1, fall.imag)]), size)
    # Only cheeks and neck lie behind the mask. A shadow beside the jaw would hang in the air.
    neck = [head.project(*point) + head.departures.item(8) for point in _NECK]
    behind = cv2.convexHull(canvas.corners(np.concatenate([landmarks[:27], neck]), scale))
    skin = cv2.fillConvexPoly(np.zeros(small.shape, np.uint8), behind, 255)
    dark = cv2.min(cv2.addWeighted(cast, 0.5 * lamp.hardness, small, 0.17, 0), skin)
    return cv2.resize(~cv2.blur(dark, (2 * round(0.06 * unit) + 1,) * 2), canvas.size)
