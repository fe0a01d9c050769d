"""Small data sets and models for the benchmark tests."""

import subprocess
import sys
from functools import cache

import cv2
import numpy as np

from maskgen.faces.align import align
from maskgen.images import read_image, sample_portrait, write_image

PEOPLE = [f"Person_{letter}" for letter in "abcdefghijklmnopqrst"]


def tiny_embed(faces):
    """A model that knows people by their tint."""
    faces = faces - np.float32(0.75) * aligned_portrait() - 32
    small = [cv2.resize(face, (4, 4), interpolation=cv2.INTER_AREA) for face in faces]
    return np.reshape(small, (len(faces), -1))


def pair_rows():
    """Ten folds of two positives and two negatives, as (first, second, same)."""
    rows = []
    for a, b in zip(PEOPLE[::2], PEOPLE[1::2], strict=True):
        rows += [(f"{p}_0001.jpg", f"{p}_0002.jpg", 1) for p in (a, b)]
        rows += [(f"{a}_000{n}.jpg", f"{b}_000{n}.jpg", 0) for n in (1, 2)]
    return rows


def write_list(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


PORTRAIT_POINTS = np.array([(203, 101), (247, 104), (225, 127), (201, 139), (245, 141)])


@cache
def aligned_portrait():
    return align(read_image(sample_portrait()), PORTRAIT_POINTS)


def write_crops(folder, size=(112, 112), noise=0):
    """Write two tinted crops of each person, and their list. `noise` makes the two differ."""
    rng, margin = np.random.default_rng(0), (112 - size[0]) // 2
    for person in PEOPLE:
        pattern = rng.integers(0, 256, (4, 4, 3))
        for number in (1, 2):
            blocks = np.clip(pattern + rng.normal(0, noise + 2, pattern.shape), 0, 255)
            face = (0.75 * aligned_portrait() + 0.25 * cv2.resize(blocks, (112, 112))).astype("u1")
            write_image(folder / f"{person}_{number:04d}.jpg", face[:, margin : 112 - margin])
    write_list(folder / "pairs.txt", pair_rows())
    return folder


def lfw_style(portrait, shift=0):
    """The portrait as LFW frames its subjects: 250×250, with the face at the centre."""
    matrix = np.array([[1.0, 0, -99 + shift], [0, 1, 10]])
    return cv2.warpAffine(portrait, matrix, (250, 250), borderMode=cv2.BORDER_REPLICATE)


def write_onnx(path, shape=("n", 3, 112, 112), before=(), quantise=False, kind=1):
    """Write a model whose embedding is its input, after the (operator, constant) steps `before`."""
    import onnx
    from onnx import helper, numpy_helper

    nodes, constants, name = [], [], "x"
    for index, (operator, value) in enumerate(before):
        constants.append(numpy_helper.from_array(np.float32(value), f"c{index}"))
        nodes.append(helper.make_node(operator, [name, f"c{index}"], [name := f"v{index}"]))
    if quantise:
        nodes.append(helper.make_node("DynamicQuantizeLinear", [name], ["q", "scale", "zero"]))
        nodes.append(helper.make_node("DequantizeLinear", ["q", "scale", "zero"], [name := "dq"]))
    nodes.append(helper.make_node("Flatten", [name], ["y"]))
    inputs = [helper.make_tensor_value_info("x", kind, shape)]
    outputs = [helper.make_tensor_value_info("y", kind, None)]
    graph = helper.make_graph(nodes, "model", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def run_without(modules, *words):
    """Run a command in a process where some libraries seem not to be installed."""
    code = f"import sys; sys.modules |= dict.fromkeys({modules}); import maskgen.cli as c; c.main()"
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)
