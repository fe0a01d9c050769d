"""Train the face finder's networks.

    pip install ".[torch]" ai-edge-litert
    cd recipes && python -m face_finder --help

Each step leaves a marker in RUN, so the same command again goes on from the last finished one.
Every stage of training leaves usable ONNX files in RUN. They belong in
maskgen/faces/weights/.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from face_finder import bootstrap, faces
from face_finder.mesh import MeanMesh, Teacher
from face_finder.scenes import prepare_scenes
from face_finder.train import train
from maskgen import read_image

# Steps and learning rate, for each stage.
STAGES = [
    {"detector": (3000, 0.02), "landmarks": (2500, 0.02)},
    {"detector": (14000, 0.015), "landmarks": (6000, 0.015)},
    {"landmarks": (16000, 0.01), "polish": (2750, 0.005)},
]


class Recipe:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given, self.run = given, given.out
        self.photos = sorted(given.faces.glob("*.jpg"), key=lambda path: (len(path.name), path))
        self.mean = MeanMesh.read(given.mean_mesh)

    def label(self) -> None:
        teacher = Teacher(self.given.mesh, self.mean)
        rows = []
        for photo in map(read_image, self.photos):
            mesh, logit, gap = teacher.label(
                photo, len(photo) * (0.5 + 0.5j), len(photo) * 250 / 224
            )
            rows.append((mesh, logit, gap, self.mean.yaw(mesh)))
        columns = (np.array(column, np.float32) for column in zip(*rows, strict=True))
        names = "mesh", "logit", "gap", "yaw"
        np.savez(self.run / "labels.npz", **dict(zip(names, columns, strict=True)))

    def scenes(self) -> None:
        prepare_scenes(self.given.scenes, self.given.blazeface, self.run / "scenes")

    def _masks(self) -> faces.Masks:
        return faces.Masks(sorted(self.given.scenes[0].iterdir())[::7])

    def taught(self) -> None:
        labelled = faces.taught(self.photos, np.load(self.run / "labels.npz"), self.mean)
        faces.write_faces(labelled, self._masks(), self.run / "faces.bin")

    def self_taught(self) -> None:
        bootstrap.use_weights(self.run)
        numbers = np.flatnonzero(~faces.trusted(np.load(self.run / "labels.npz")))
        labelled = bootstrap.self_taught(self.photos, numbers)
        faces.write_faces(labelled, self._masks(), self.run / "faces-self-taught.bin")

    def mine(self) -> None:
        bootstrap.use_weights(self.run)
        bootstrap.mine(self.run)

    def steps(self) -> dict[str, Callable[[], None]]:
        steps = {"labels": self.label, "scenes": self.scenes, "faces": self.taught}
        for number, stage in enumerate(STAGES, 1):
            if number > 1:
                steps[f"mined-{number}"] = self.mine
            if number > 2:  # before that, the network's own labels are too rough
                steps[f"self-taught-{number}"] = self.self_taught
            for name, (count, rate) in stage.items():
                count = max(round(count * self.given.length), 1)
                steps[f"{name}-{number}"] = partial(train, self.run, name, count, rate, number)
        return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = partial(parser.add_argument, type=Path, required=True)
    option("--faces", help="a folder of square JPEGs that one face fills, as FairFace's `train`")
    option("--scenes", nargs="+", help="folders of other photos. The first also gives prints")
    option("--mesh", help="MediaPipe's face_landmark.tflite")
    option("--mean-mesh", help="MediaPipe's canonical_face_model.obj")
    option("--blazeface", help="MediaPipe's face_detection_full_range_sparse.tflite")
    option("--out", "-o", metavar="RUN")
    parser.add_argument("--length", type=float, default=1, help="scales the number of steps")
    given = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    given.out.mkdir(parents=True, exist_ok=True)
    for name, step in Recipe(given).steps().items():
        if not (marker := given.out / f"{name}.done").exists():
            print(name, flush=True)
            step()
            marker.touch()


if __name__ == "__main__":
    main()
