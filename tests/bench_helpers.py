"""Small data sets and models for the benchmark tests."""

import subprocess
import sys

import cv2
import numpy as np

from maskgen.images import write_image

PEOPLE = [f"Person_{letter}" for letter in "abcdefghijklmnopqrst"]


def tiny_embed(faces):
    """A model that knows people by their pattern of colours."""
    small = [cv2.resize(face, (4, 4), interpolation=cv2.INTER_AREA) for face in faces]
    return np.reshape(small, (len(faces), -1)) - 127.5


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


def write_crops(folder, size=(112, 112), noise=0):
    """Write two blocky "faces" of each person, and their list. `noise` makes the two differ."""
    rng = np.random.default_rng(0)
    for person in PEOPLE:
        pattern = rng.integers(0, 256, (4, 4, 3))
        for number in (1, 2):
            blocks = np.clip(pattern + rng.normal(0, noise + 2, pattern.shape), 0, 255)
            face = cv2.resize(blocks.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
            write_image(folder / f"{person}_{number:04d}.jpg", face)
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
