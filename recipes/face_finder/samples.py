"""What the networks are shown: faces and false faces, framed, covered and spoiled at random."""

import cmath
import math
import random
from pathlib import Path

import cv2
import numpy as np

from face_finder.faces import RECORD, SIDE
from maskgen.faces.align import warp
from maskgen.faces.frame import CROP_SIDE, Frame
from maskgen.faces.landmarks import MIRROR
from maskgen.faces.networks import MARGIN, STRIDE, USUAL_SIZE

HELD_OUT = 40  # one photo in this many is never trained on
_CANVAS = 112
_LEVELS = np.arange(256, dtype=np.float32)[:, None] / 255


def _matrix(turn: complex, source: complex, target: complex) -> np.ndarray:
    shift = target - turn * source
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


class Material:
    """The stored faces and scenes, and the ways to spoil a picture."""

    def __init__(self, run: Path, seed: int, held_out: bool = False) -> None:
        self.rng, self.random = np.random.default_rng(seed), random.Random(seed)
        stored = sorted(path for path in run.glob("faces*.bin") if path.stat().st_size)
        files = [np.memmap(path, RECORD, "r") for path in stored]
        self._faces = [(f["pixels"].view(np.ndarray), np.array(f["points"])) for f in files]
        self._index = []
        for number, file in enumerate(files):
            rows = np.flatnonzero((file["photo"] % HELD_OUT == 0) == held_out)
            masked = np.array(file["masked"])
            # Profiles are the hardest, so they are drawn twice as often.
            rows = rows.repeat(1 + (np.abs(file["yaw"][rows]) > 66))
            self._index += [(number, row, masked[row]) for row in rows.tolist()]
        paths = sorted((run / "scenes").iterdir())
        self.scenes = [cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB) for path in paths]
        self._halves = [cv2.pyrDown(scene) for scene in self.scenes]
        self._areas = np.cumsum([min(scene.size, 1.5e6) for scene in self.scenes]).tolist()
        self._noise = self.rng.normal(0, 1, (512, 512, 3)).astype(np.float32)
        self.blobs = [self._blob() for _ in range(200)]
        """Soft, uneven shapes that fill most of a stored face's square."""

    def _blob(self) -> np.ndarray:
        x, y = np.abs(np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j])
        power = self.rng.uniform(2, 4)
        radius = (x**power + y**power) ** (1 / power)
        radius += cv2.resize(self.rng.uniform(0, 0.1, (6, 6)), (SIDE, SIDE))
        return np.clip((1.07 - radius) * self.rng.uniform(5, 20), 0, 1).astype(np.float32)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _moved(self, frame: Frame, spread: float, roll: float = 0) -> Frame:
        gauss = self.random.gauss
        shift = complex(gauss(0, 0.07), gauss(0, 0.07)) * spread
        turn = cmath.exp(complex(gauss(0, 0.11), gauss(0, 0.22)) * spread + 1j * roll)
        return Frame(frame.centre + shift * frame.edge, frame.edge * turn)

    def face(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return a face's pixels and points, and whether it wears a mask."""
        file, row, masked = self.random.choice(self._index)
        pixels, points = (part[row] for part in self._faces[file])
        if self.chance(0.5):
            return cv2.flip(pixels, 1), points[MIRROR] * (-1, 1, 1) + (SIDE - 1, 0, 0), masked
        return pixels, points.astype(float), masked

    def scene(self, side: int) -> np.ndarray:
        """Return a square from any scene, at any scale."""
        pictures = self.scenes if self.chance(0.5) else self._halves
        picture = self.random.choices(pictures, cum_weights=self._areas)[0]
        roll = self.random.gauss(0, 0.1) + self.chance(0.3) * self.random.uniform(0, 7)
        turn = cmath.rect(math.exp(self.random.uniform(-0.7, 0.4)), roll)
        centre = complex(*(self.random.uniform(0.1, 0.9) * s for s in picture.shape[1::-1]))
        matrix = _matrix(turn, centre, side / 2 * (1 + 1j))
        return cv2.warpAffine(picture, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)

    def part(self, side: int, least: float) -> np.ndarray:
        """Return a square from a face that is enlarged at least `least` times: an ear, an eye."""
        roll = self.random.gauss(0, 0.3) + self.chance(0.3) * self.random.uniform(0, 7)
        turn = cmath.rect(least * self.random.uniform(1, 2), roll)
        centre = complex(*self.rng.uniform(0.1, 0.9, 2)) * SIDE
        matrix = _matrix(turn, centre, side / 2 * (1 + 1j))
        return cv2.warpAffine(self.face()[0], matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)

    def cover(self, picture: np.ndarray) -> np.ndarray:
        """Put something that is not a mask in front: a thing, or a patch of skin."""
        side, uniform = len(picture), self.random.uniform
        shape = np.zeros((side, side), np.uint8)
        for _ in range(self.random.randint(1, 2)):
            centre = uniform(0.1, 0.9) * side, uniform(0.1, 1) * side
            axes = uniform(0.08, 0.35) * side, uniform(0.2, 0.7) * side
            cv2.ellipse(shape, (centre, axes, uniform(0, 180)), 255, -1)
        thing = self.scene(side) if self.chance(0.6) else self.part(side, 3 * side / SIDE)
        return cv2.copyTo(thing, shape, picture.copy())

    def cut(self, picture: np.ndarray, most: float) -> None:
        """Black out the rim, as where a crop reaches past the edge of a photo."""
        side = len(picture)
        every = self.chance(0.5)
        for view in (picture, picture[::-1], picture.swapaxes(0, 1), picture.swapaxes(0, 1)[::-1]):
            if every or self.chance(0.35):
                view[: int(self.random.uniform(0.2, 1) * most * side)] = 0

    def relight(self, picture: np.ndarray) -> np.ndarray:
        gauss = self.random.gauss
        if self.chance(0.12):
            picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
            cast = self.chance(0.3) * 0.1
        else:
            cast = 0.08
        gain = np.exp(self.rng.normal(gauss(0.04, 0.22), cast, 3))
        haze = max(gauss(0, 0.08), 0)
        curve = (_LEVELS ** math.exp(gauss(-0.05, 0.25)) * gain * (1 - haze) + haze) * 255
        return cv2.LUT(picture, np.minimum(curve, 255).astype(np.uint8)[None])

    def spoil(self, picture: np.ndarray, smallest: float) -> np.ndarray:
        """Add a camera's faults. `smallest` is the least share of the resolution that is kept."""
        side = len(picture)
        if self.chance(0.3):
            small = round(side * self.random.uniform(smallest, 0.9))
            picture = cv2.resize(picture, (small, small), interpolation=cv2.INTER_AREA)
        if self.chance(0.2):
            x, y = self.random.randrange(300), self.random.randrange(300)
            noise = self._noise[y : y + len(picture), x : x + len(picture)]
            picture = cv2.addWeighted(
                picture, 1, noise, self.random.uniform(1, 9), 0, dtype=cv2.CV_8U
            )
        if self.chance(0.15):
            quality = [cv2.IMWRITE_JPEG_QUALITY, self.random.randint(35, 90)]
            picture = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR)
        return picture if len(picture) == side else cv2.resize(picture, (side, side))


class Crops(Material):
    """Samples for the landmark network. Four in five are faces."""

    def __init__(self, run: Path, seed: int, held_out: bool = False) -> None:
        super().__init__(run, seed, held_out)
        mined = run / "false_faces.npy"
        self._false = np.load(mined).tolist() if mined.exists() else []
        coarse = self.rng.normal(0, 1.0, (400, 5, 5, 2)).astype(np.float32)
        # Long chins and open mouths, which a tight photo cuts off and the teacher shortens.
        coarse[:, 3:, :, 1] -= self.rng.uniform(-1, 3, (400, 1, 1)) * [[1], [2.5]]
        size = CROP_SIDE, CROP_SIDE
        self._bends = [cv2.resize(field, size, interpolation=cv2.INTER_CUBIC) for field in coarse]
        self._grid = np.indices(size, np.float32)[::-1].transpose(1, 2, 0).copy()

    def sample(self) -> tuple[np.ndarray, np.ndarray, float, float, float]:
        is_face = self.chance(0.8)
        crop, points, weight, masked = self._face() if is_face else self._false_face()
        if self.chance(0.2):
            crop = self.cover(crop)
        crop = self.spoil(self.relight(crop), 0.3)
        if self.chance(0.16):
            self.cut(crop, 0.28)
        return crop, points.astype(np.float32), weight, float(is_face), float(masked)

    def _wrong(self, true: Frame, points: np.ndarray) -> Frame:
        """Return a frame that invites a bad fit: on a part of the face, or the wrong way up."""
        if self.chance(0.55):
            shift = complex(*self.rng.uniform(-0.4, 0.4, 2)) * true.edge
            return self._moved(
                Frame(true.centre + shift, true.edge * self.rng.uniform(0.35, 0.8)), 1
            )
        if self.chance(0.6):  # upside down about the eyes, a forehead looks like a mask
            return self._moved(Frame(2 * complex(*points[27, :2]) - true.centre, -true.edge), 1)
        return self._moved(true, 1, self.random.uniform(1.3, 5))

    def _face(self) -> tuple[np.ndarray, np.ndarray, float, bool]:
        pixels, points, masked = self.face()
        true = Frame.of(points)
        wrong = self.chance(0.17)
        spread = self.random.choices((0.4, 1, 2), (0.48, 0.42, 0.1))[0]
        frame = self._wrong(true, points) if wrong else self._moved(true, spread)
        matrix = frame.to_crop()
        stretch = math.exp(self.random.gauss(0, 0.04))
        matrix[0] = matrix[0] * stretch + (0, 0, (1 - stretch) * CROP_SIDE / 2)
        size = CROP_SIDE, CROP_SIDE
        border = cv2.BORDER_REFLECT if self.chance(0.2 if wrong else 0.6) else cv2.BORDER_REPLICATE
        crop = cv2.warpAffine(pixels, matrix, size, borderMode=border)
        if self.chance(0.3):
            shape = cv2.warpAffine(self.random.choice(self.blobs), matrix, size)
            crop = cv2.blendLinear(crop, self.scene(CROP_SIDE), shape, 1 - shape)
        moved = points * abs(complex(*matrix[1, :2]))
        moved[:, :2] = points[:, :2] @ matrix[:, :2].T + matrix[:, 2]
        if self.chance(0.35):  # a bent face has to be looked at: its shape cannot be guessed
            bend, unbent = self.random.choice(self._bends), moved[:, :2].copy()
            crop = cv2.remap(crop, self._grid + bend, None, cv2.INTER_LINEAR, None, border)
            for _ in range(2):
                x, y = np.clip(moved[:, :2] + 0.5, 0, CROP_SIDE - 1).astype(int).T
                moved[:, :2] = unbent - bend[y, x]
        return crop, moved, min(max((0.8 - frame.distance(true)) * 2.5, 0), 1), masked

    def _false_face(self) -> tuple[np.ndarray, np.ndarray, float, bool]:
        if self.chance(0.15):
            crop = self.part(CROP_SIDE, 1.6)
        elif self._false and self.chance(0.85):
            number, centre, edge = self.random.choice(self._false)
            frame = self._moved(Frame(centre, edge), 0.6)
            crop = warp(self.scenes[int(number.real)], frame.to_crop(), CROP_SIDE)
            crop = cv2.flip(crop, 1) if self.chance(0.5) else crop
        else:
            crop = self.scene(CROP_SIDE)
        if self.chance(0.2):
            shape = cv2.resize(self.random.choice(self.blobs), (CROP_SIDE, CROP_SIDE))
            crop = cv2.blendLinear(crop, self.scene(CROP_SIDE), shape, 1 - shape)
        return crop, np.zeros((68, 3)), 0.0, False


class CloseCrops(Material):
    """Samples for the network that polishes large faces: well framed, bare and mostly sharp."""

    def sample(self) -> tuple[np.ndarray, np.ndarray, float, float, float]:
        while True:
            pixels, points, masked = self.face()
            in_profile = abs(points[45, 2] - points[36, 2]) > abs(points[45, 0] - points[36, 0])
            if not masked and (not in_profile or self.chance(0.2)):
                break
        matrix = self._moved(Frame.of(points), 0.4).to_crop()
        border = cv2.BORDER_REFLECT if self.chance(0.6) else cv2.BORDER_REPLICATE
        crop = cv2.warpAffine(pixels, matrix, (CROP_SIDE, CROP_SIDE), borderMode=border)
        crop = self.relight(self.cover(crop) if self.chance(0.05) else crop)
        if self.chance(0.08):
            self.cut(crop, 0.25)
        points = np.c_[
            points[:, :2] @ matrix[:, :2].T + matrix[:, 2], points[:, 2] * np.hypot(*matrix[0, :2])
        ]
        return crop, points.astype(np.float32), 1.0, 1.0, 0.0


class Canvases(Material):
    """Samples for the detector: scenes with faces pasted on, and decoys pasted in the same way."""

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        canvas = self.part(_CANVAS, 0.75) if self.chance(0.22) else self.scene(_CANVAS)
        cells = _CANVAS // STRIDE
        wanted = np.zeros((6, cells, cells), np.float32)
        places = (np.arange(cells) + 1j * np.arange(cells)[:, None]) * STRIDE
        frames: list[Frame] = []
        for _ in range(self.random.choice((0, 8, 12, 16, 16))):
            size = math.exp(self.random.uniform(math.log(12), math.log(38)))
            roll = self.random.gauss(0, 0.25)
            if self.chance(0.45):
                roll += self.random.choice((1, 2, 2, 3, *self.rng.uniform(0, 4, 3))) * math.pi / 2
            frame = Frame(complex(*self.rng.uniform(2, _CANVAS - 8, 2)), cmath.rect(size, roll))
            if any(abs(frame.centre - f.centre) < 0.7 * (size + f.size) for f in frames):
                continue
            is_face = self._paste(canvas, frame)
            if not frames and self.chance(0.5):  # a small picture, in the finder's black margin
                low, high = self.rng.uniform(0.36, 0.8, (2, 2)) * size
                middle = np.array([frame.centre.real, frame.centre.imag])
                corners = np.rint([middle - low - MARGIN / 2, middle + high + MARGIN / 2])
                cv2.rectangle(canvas, *corners.astype(int).tolist(), 0, MARGIN)
                frames.append(Frame(frame.centre, 1.3 * size + 2 * MARGIN))
            frames.append(frame)
            if is_face:
                way = (frame.centre - places) / STRIDE
                far = np.abs(way)
                wanted[0][far * STRIDE < max(0.45 * size, STRIDE)] = -1
                near = (far * STRIDE < 0.2 * size) | (far == far.min())
                rest = 1, math.log(size / USUAL_SIZE), math.cos(roll), math.sin(roll)
                for plane, value in zip((0, 3, 4, 5), rest, strict=True):
                    wanted[plane][near] = value
                wanted[1][near], wanted[2][near] = way.real[near], way.imag[near]
        return self.spoil(self.relight(canvas), 0.65), wanted

    def _paste(self, canvas: np.ndarray, frame: Frame) -> bool:
        """Paste a face or a decoy into a frame, and tell whether it was a face."""
        pixels, points, _ = self.face()
        source, is_face = Frame.of(points), self.chance(0.8)
        if not is_face:
            pixels = self.scene(SIDE) if self.chance(0.6) else self.part(SIDE, 2.5)
        elif self.chance(0.15):
            pixels = self.cover(pixels)
        shape = self.random.choice(self.blobs)
        turn = frame.edge / source.edge
        small = max(round(SIDE * abs(turn) * 1.3), 8)
        pixels = cv2.resize(pixels, (small, small), interpolation=cv2.INTER_AREA)
        pixels = self.relight(pixels) if self.chance(0.3) else pixels
        reach = math.ceil(frame.size * 1.25)
        left, top = (max(int(v) - reach, 0) for v in (frame.centre.real, frame.centre.imag))
        box = canvas[top : top + 2 * reach, left : left + 2 * reach]
        size, target, scale = box.shape[1::-1], frame.centre - complex(left, top), small / SIDE
        centre = (source.centre + (0.5 + 0.5j)) * scale - (0.5 + 0.5j)
        matrix = _matrix(turn / scale, centre, target)
        border = cv2.BORDER_REFLECT if self.chance(0.3) else cv2.BORDER_REPLICATE
        face = cv2.warpAffine(pixels, matrix, size, borderMode=border)
        # The rim of the paste must tell nothing of the face's size, roll or centre.
        rim = turn * cmath.rect(self.random.uniform(1, 1.6), self.random.uniform(0, 7))
        target += complex(*self.rng.normal(0, 0.07, 2)) * frame.size
        shape = cv2.warpAffine(shape, _matrix(rim, SIDE / 2 * (1 + 1j), target), size)
        if self.chance(0.5):
            shape = np.clip(cv2.blur(shape, (reach // 3,) * 2) * 1.1, 0, 1)
        box[:] = cv2.blendLinear(face, box, shape, 1 - shape)
        return is_face
