"""Photos with no face in them: backgrounds, and things to mistake for a face."""

from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

_LONGEST = 1024
_BLAZE_SIDE, _BLAZE_STRIDE = 192, 4
_DOUBT = -0.7  # the logit from which BlazeFace's finding is painted out


def _faces(blaze: Interpreter, photo: np.ndarray) -> list[tuple[float, float, float]]:
    """Return x, y and size of all that BlazeFace's full-range model may take for a face."""
    found = []
    height, width = photo.shape[:2]
    tile = float(max(height, width))
    while tile > 100:
        scale = _BLAZE_SIDE / tile
        for top in np.arange(0, max(height - tile / 4, 1), tile * 0.75):
            for left in np.arange(0, max(width - tile / 4, 1), tile * 0.75):
                matrix = np.array([[1, 0, -left], [0, 1, -top]]) * scale
                crop = cv2.warpAffine(photo, matrix, (_BLAZE_SIDE, _BLAZE_SIDE))
                pixels = crop[None].astype(np.float32) / 127.5 - 1
                blaze.set_tensor(blaze.get_input_details()[0]["index"], pixels)
                blaze.invoke()
                boxes, logits = (
                    blaze.get_tensor(o["index"])[0] for o in blaze.get_output_details()
                )
                for cell in np.flatnonzero(logits > _DOUBT):
                    row, column = divmod(cell, _BLAZE_SIDE // _BLAZE_STRIDE)
                    x, y = (np.array([column, row]) + 0.5) * _BLAZE_STRIDE + boxes[cell, :2]
                    found.append((left + x / scale, top + y / scale, boxes[cell, 2] / scale))
        tile /= 2.5
    return found


def prepare_scenes(folders: list[Path], blaze_model: Path, out: Path) -> None:
    """Copy the photos to `out`, with every face painted out. Cut-outs get a plain ground."""
    blaze = Interpreter(str(blaze_model), num_threads=1)
    blaze.allocate_tensors()
    out.mkdir(parents=True, exist_ok=True)
    files = sorted(p for f in folders for p in f.rglob("*") if p.suffix in (".jpg", ".png"))
    rng = np.random.default_rng(0)
    for number, file in enumerate(files):
        photo = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        if photo is None or photo.dtype != np.uint8 or min(photo.shape[:2]) < 64:
            continue
        if photo.ndim == 2 or photo.shape[2] < 3:
            photo = cv2.imread(str(file))
        if photo.shape[2] == 4:
            opacity = photo[..., 3:] / 255
            ground = rng.uniform(0, 255) * 0.7 + rng.uniform(0, 76, 3)
            photo = (photo[..., :3] * opacity + ground * (1 - opacity)).astype(np.uint8)
        scale = min(_LONGEST / max(photo.shape), 1)
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for x, y, size in _faces(blaze, photo[..., ::-1].copy()):
            centre = round(x), round(y)
            colour = photo[rng.integers(len(photo)), rng.integers(photo.shape[1])].tolist()
            cv2.circle(photo, centre, max(round(0.55 * size), 1), colour, -1, cv2.LINE_AA)
        cv2.imwrite(str(out / f"{number:04}.jpg"), photo, [cv2.IMWRITE_JPEG_QUALITY, 95])
