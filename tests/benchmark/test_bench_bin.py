"""insightface's `.bin`, and `export`."""

import io
import os
import pickle

import numpy as np
import PIL.Image
import pytest
from bench_helpers import pair_rows, tiny_embed, write_crops, write_list

from maskgen import evaluate_pairs
from maskgen.benchmark.pairs.binfile import read_bin
from maskgen.errors import MaskgenError

IMAGES = [bytes(range(256)), b"\xff\xd8\n\\'", b"x" * 300, b"\xff\xd8\n\\'"]
ARRAYS = [np.frombuffer(image, np.uint8).copy() for image in IMAGES]
CONTENTS = [
    (IMAGES, [True, False]),
    [list(map(bytearray, IMAGES)), (1, 0)],
    (ARRAYS, np.array([True, False])),
    ([array[:, None] for array in ARRAYS], [np.True_, np.int64(0)]),
]


def read(tmp_path, data):
    (tmp_path / "x.bin").write_bytes(data)
    return read_bin(tmp_path / "x.bin")


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("content", CONTENTS)
def test_bytes_and_arrays_are_read_under_every_protocol(tmp_path, content, protocol):
    assert read(tmp_path, pickle.dumps(content, protocol)) == (IMAGES, [True, False])


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02]q\x01(U\x02\xff\xd8q\x02T\x01\x00\x00\x00\xe9q\x03e]q\x04\x88a\x86q\x05.",
        b"((lp0\nS'\\xff\\xd8'\np1\naS'\\xe9'\np2\na(lp3\nI01\natp4\n.",
    ],
)
def test_a_python_2_file_is_read(tmp_path, data):
    expected = pickle.loads(data, encoding="bytes")
    assert read(tmp_path, data) == expected == ([b"\xff\xd8", b"\xe9"], [True])


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_a_file_cannot_run_code(tmp_path, protocol):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(MaskgenError, match=r"asks to run .*mkdir"):
        read(tmp_path, pickle.dumps(([Payload(), b"a"], [True]), protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((IMAGES[:3], [True, False]), "3 images for 2 pairs"),
        ((IMAGES, [True, 2]), "neither true nor false"),
        ((IMAGES, np.array([True, None])), "other than numbers"),
        ({"weights": 1}, "more than images and labels"),
    ],
)
def test_other_content_is_refused(tmp_path, content, message):
    with pytest.raises(MaskgenError, match=message):
        read(tmp_path, pickle.dumps(content))


@pytest.mark.filterwarnings("ignore:invalid (octal )?escape")
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path):
    rng = np.random.default_rng(0)
    files = [pickle.dumps(content, protocol) for content in CONTENTS for protocol in (0, 2, 4, 5)]
    refused = 0
    for trial in range(3000):
        data = bytearray(files[trial % len(files)])
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(data))
            data[at : at + rng.integers(3)] = rng.bytes(rng.integers(3))
        try:
            images, labels = read(tmp_path, data)
            assert len(images) == 2 * len(labels)
        except MaskgenError:
            refused += 1
    assert 500 < refused < 3000


def test_export_is_in_fold_order_and_scores_as_the_folder_does(tmp_path, cli):
    crops, out = write_crops(tmp_path / "crops", noise=120), tmp_path / "set.bin"
    write_list(crops / "pairs.txt", sorted(pair_rows(), key=lambda row: -row[2]))
    assert cli("export", crops, "-o", out).exit_code == 0
    images, same = pickle.loads(out.read_bytes())
    assert same == [True, True, False, False] * 10
    assert images == [(crops / name).read_bytes() for row in pair_rows() for name in row[:2]]
    folder, packed = (evaluate_pairs(path, tiny_embed) for path in (crops, out))
    assert folder.metrics.folds.tolist() == packed.metrics.folds.tolist()
    assert 50 < packed.accuracy < 100
    assert cli("export", out, "-o", out).exit_code == 2


def test_export_brings_other_sizes_to_112(tmp_path, cli):
    crops, out = write_crops(tmp_path / "crops", (96, 112)), tmp_path / "set.bin"
    assert cli("export", crops, "-o", out, "--aligned").exit_code == 0
    first = np.asarray(PIL.Image.open(io.BytesIO(read_bin(out)[0][0])), int)
    source = np.asarray(PIL.Image.open(crops / pair_rows()[0][0]))
    assert first.shape == (112, 112, 3)
    assert np.abs(first[:, 8:104] - source).mean() < 4
