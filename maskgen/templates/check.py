"""Whether a template's picture and points can make a mask on a face."""

import numpy as np

from maskgen.images import Points
from maskgen.templates.template import Template

MIN_SIDE, MAX_SIDE = 32, 6000


def find_fault(template: Template) -> str | None:
    """Return what is wrong with the template and how to mend it, or None."""
    height, width = template.pixels.shape[:2]
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        return f"the picture is {width}×{height}: each side must be {MIN_SIDE} to {MAX_SIDE} pixels"
    return _fault_in_points(template.points, (width, height)) or _fault_in_fit(template)


def _fault_in_points(points: Points, size: tuple[int, int]) -> str | None:
    for index, point in enumerate(points):
        if (np.abs(point / size - 0.5) > 1).any():
            return f"point {index} lies far outside the {size[0]}×{size[1]} picture: move it in"
    if np.ptp(points, axis=0).min() < MIN_SIDE / 2:
        return "the points lie too close together: give them in pixels, not as fractions"
    rays = points[1:] - points[0]
    areas = rays[:-1, 1] * rays[1:, 0] - rays[:-1, 0] * rays[1:, 1]
    turns = np.degrees(np.arctan2(areas, (rays[:-1] * rays[1:]).sum(axis=1)))
    if (turns < 0).all():
        return "points 1 to 15 run the wrong way: list the jaw from image-left to image-right"
    thin = (turns < 0.2) | (areas < 1e-4 * np.ptp(points, axis=0).prod())
    if thin.any():
        first = int(thin.argmax()) + 1
        return (
            f"the patch between points 0, {first} and {first + 1} is flat or folded over: "
            "seen from point 0, the top of the nose, each jaw point must come after the last"
        )
    if turns.sum() > 270:
        return "the jaw wraps around point 0: move that point up to the top of the nose"
    return None


def _fault_in_fit(template: Template) -> str | None:
    points, opacity = template.points, template.pixels[..., 3]
    if opacity.max() < 128:
        return "the picture is transparent all over: the mask itself must be opaque"
    if opacity.min() >= 128:
        return "the picture has no transparent background: cut it out with `maskgen templates add`"
    reach = np.linspace(0.25, 0.7, 8)[:, None, None]
    middle = (points[0] + reach * (points[5:12] - points[0])).reshape(-1, 2)
    if _on_mask(template, middle).mean() < 0.5:
        return "the mask does not cover the nose and mouth that the points describe: move them"
    if template.straps:
        anchors = template.straps.anchors
        slack = 0.04 * np.ptp(points[:, 0]) * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
        for index, anchor in enumerate(anchors):
            if not _on_mask(template, anchor + slack).any():
                return f"strap anchor {index} lies off the mask: move it onto the fabric"
        if (
            anchors[:2, 0].max() >= anchors[2:, 0].min()
            or (anchors[::2, 1] > anchors[1::2, 1]).any()
        ):
            return (
                "list the anchors as image-left upper and lower, then image-right upper and lower"
            )
    return None


def _on_mask(template: Template, points: Points) -> np.ndarray:
    height, width = template.pixels.shape[:2]
    x, y = np.rint(points).astype(int).T
    within = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return within & (template.pixels[y % height, x % width, 3] >= 128)
