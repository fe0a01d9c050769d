"""A small stand-in for every file that the manual names, made from the sample portrait."""

import shutil

import cv2
import numpy as np
import pytest
from bench_helpers import PEOPLE, PORTRAIT_POINTS, lfw_style, pair_rows, write_list
from helpers import write

import maskgen
from maskgen.faces.align import align
from maskgen.images import read_photo, write_image
from maskgen.templates import find_templates


def photo_of(portrait, person, number):
    """The portrait, bent and tinted in one way for each person, and moved for each photo."""
    rng, size = np.random.default_rng(person), (250, 250)
    bend = cv2.resize(rng.normal(0, 2.5, (9, 9, 2)), size, interpolation=cv2.INTER_CUBIC)
    places = np.float32(np.indices(size)[::-1].transpose(1, 2, 0) + bend)
    bent = cv2.remap(lfw_style(portrait), places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    tint = cv2.resize(rng.uniform(0, 255, (6, 6, 3)), size)
    return np.roll(np.uint8(0.75 * bent + 0.25 * tint), number, axis=1)


def write_photos(root, portrait):
    five = PORTRAIT_POINTS + np.array([-99, 10])
    for person, name in enumerate(PEOPLE):
        for number in range(1, 6 if person < 3 else 3):
            photo = photo_of(portrait, person, number)
            crop, file = align(photo, five), f"{name}/{name}_{number:04}.jpg"
            write_image(root / "lfw" / file, photo)
            if person < 3:
                write_image(root / "people" / file, photo)
                write_image(root / "crops" / file, crop)
                write_image(root / f"AR/m-{person:03}-{number}.bmp", crop)
            if person < 2 and number < 3:
                write_image(root / "photos" / file, photo)
    write_image(root / "photo.jpg", photo)
    write_image(root / "crop.jpg", crop)
    mask = read_photo(find_templates(1)["surgical-blue"])
    share = mask.opacity[..., None] / 255
    on_a_table = np.pad(mask.pixels * share + 70 * (1 - share), [(60, 60)] * 2 + [(0, 0)], "edge")
    write_image(root / "mask.jpg", np.uint8(on_a_table[::2, ::2]))


def write_sets(root):
    """Lay the photos out as each data set and container that the manual names."""
    rows = pair_rows()
    for folder in root, root / "lfw":
        write_list(folder / "pairs.txt", rows)
    groups = "".join(f"{name},{'ab'[number // 10]}\n" for number, name in enumerate(PEOPLE))
    write(root, {"people.csv": f"person,group\n{groups}".encode()})
    copies = {"lfw": ["calfw", "mlfw", "cfp", "ROF"], "people": ["faces", "fairface/train"]}
    for source, names in (copies | {"crops": ["CroppedYale"]}).items():
        for name in names:
            shutil.copytree(root / source, root / name)
    write_list(root / "ROF/mask_pairs.txt", rows)
    names = sorted({name for row in rows for name in row[:2]})
    index = "".join(f"{number} {name}\n" for number, name in enumerate(names, 1))
    files = dict.fromkeys(["Pair_list_F.txt", "Pair_list_P.txt"], index)
    for number, (first, second, same) in enumerate(rows):
        file = f"Split/FP/{number // 4 + 1:02}/{'same' if same else 'diff'}.txt"
        files[file] = files.get(file, "") + f"{names.index(first) + 1},{names.index(second) + 1}\n"
    write(root / "cfp/Protocol", {name: text.encode() for name, text in files.items()})
    for format, folder in ("recordio", "faces_emore"), ("webdataset", "shards"):
        settings = maskgen.ApplySettings(probability=0, format=format)
        maskgen.mask_dataset(root / "crops", root / "made", settings)
        for pattern in "train.*", "*.tar":
            write(root / folder, {p.name: p.read_bytes() for p in (root / "made").glob(pattern)})
        shutil.rmtree(root / "made")
    shutil.move(shutil.make_archive(root / "lfw", "gztar", root / "photos"), root / "lfw.tgz")


def residual_network(side):
    """An ONNX model with random weights and a residual block at each of four sizes."""
    from onnx import helper, numpy_helper

    rng, nodes, weights, last = np.random.default_rng(0), [], [], "x"

    def convolve(source, name, channels, stride):
        kernel = np.float32(rng.normal(0, 0.2, (4, channels, 3, 3)))
        weights.append(numpy_helper.from_array(kernel, f"{name}.weight"))
        inputs, strides = [source, f"{name}.weight"], [stride] * 2
        nodes.append(helper.make_node("Conv", inputs, [name], pads=[1] * 4, strides=strides))
        return name

    for stage in range(4):
        half = convolve(last, f"half{stage}", 4 if stage else 3, 2)
        both = [half, convolve(half, f"block{stage}", 4, 1)]
        nodes.append(helper.make_node("Add", both, [last := f"sum{stage}"]))
    nodes.append(helper.make_node("Flatten", [last], ["y"]))
    inputs = [helper.make_tensor_value_info("x", 1, ["n", 3, side, side])]
    outputs = [helper.make_tensor_value_info("y", 1, ["n", 4 * (side // 16) ** 2])]
    graph = helper.make_graph(nodes, "model", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return model.SerializeToString()


def write_models(root):
    from maskgen.models.adapters.openvino_model import _import

    names = "model.onnx", "r100.onnx", "w600k_mbf_int8.onnx"
    write(root, dict.fromkeys(names, residual_network(112)))
    openvino = _import()
    model = openvino.Core().read_model(residual_network(128))
    openvino.save_model(model, root / "face-reidentification-retail-0095.xml", False)


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, portrait):
    for module in "torch", "onnx", "dlib", "dask":
        pytest.importorskip(module)
    root = tmp_path_factory.mktemp("manual")
    write_photos(root, portrait)
    write_sets(root)
    write_models(root)
    return root
