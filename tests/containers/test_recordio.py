"""Record files, whole and broken."""

import io
import json

import pytest
from container_helpers import MAGIC, read_records, samples, write_records
from helpers import contents, encoded, rows, statuses, write
from hypothesis import given
from hypothesis import strategies as st

from maskgen.containers import recordio
from maskgen.containers.sources import open_inputs
from maskgen.faces.align import align


@pytest.mark.parametrize("convention", ["classic", "no header", "many labels"])
def test_a_record_file_keeps_its_keys_labels_and_ranges(
    apply, tmp_path, conventions, blank, convention
):
    records = conventions[convention]
    write(write_records(tmp_path / "in", records).parent, {"property": b"2,112,112"})
    out = apply(tmp_path / "in")
    written = read_records(out)
    assert list(written) == list(records)
    for key, (label, image) in records.items():
        assert written[key][0] == label
        assert (written[key][1] == image) == (image in (b"", blank))
    assert [row["status"] for row in rows(out)] == ["masked", "no_face", "masked"]
    assert (out / "property").read_bytes() == b"2,112,112"
    assert [item.identity for item in open_inputs([out / "train.rec"])] == ["7", "7", "9"]


def test_identities_survive_every_conversion(apply, tmp_path, conventions):
    source = write_records(tmp_path / "in", conventions["classic"])
    folder = apply(source, "--format", "folder", "--no-face", "copy", out="folder")
    assert [row["output"] for row in rows(folder)] == ["7/1.jpg", "7/2.jpg", "9/3.jpg"]
    shards = apply(source, "--format", "webdataset", out="shards")
    assert [sample["cls"] for sample in samples(shards)] == [b"7", b"7", b"9"]
    back = read_records(apply(shards, "--format", "recordio", "--probability", 0, out="back"))
    assert [back[key][0] for key in range(6)] == [[4, 6], 7, 7, 9, [1, 3], [3, 4]]
    assert back[1][1] == (folder / "7/1.jpg").read_bytes() == samples(shards)[0]["jpg"]


def test_a_folder_becomes_a_classic_record_file_without_gaps(apply, tmp_path, faces):
    files = {"ann/1.jpg": faces[0], 'ann/"key":null.jpg': b"", "bo/1.jpg": faces[1]}
    out = apply(write(tmp_path / "in", files), "--format", "recordio", "--variants", 2, code=1)
    written = read_records(out)
    assert [written[key][0] for key in range(7)] == [[5, 7], 0, 0, 1, 1, [1, 3], [3, 5]]
    assert [row.get("key") for row in rows(out)] == [None, None, 1, 2, 3, 4]
    assert json.loads((out / "identities.json").read_text()) == {"0": "ann", "1": "bo"}


def test_a_stray_photo_does_not_hide_a_data_set(apply, tmp_path, conventions, faces):
    write_records(tmp_path / "in", conventions["classic"])
    assert not apply(write(tmp_path / "in", {"sample.jpg": faces[0]}), code=2).exists()


def test_corrupt_records_are_reported_and_keep_their_keys(apply, tmp_path, faces):
    images = [faces[0], faces[1], faces[2][:500], faces[3], faces[0]]
    path = write_records(tmp_path / "in", {key: (key + 10, i) for key, i in enumerate(images)})
    data = path.read_bytes()
    second = data.index(MAGIC, 4)
    path.write_bytes(data[:second] + b"oops" + data[second + 4 : -100])
    out = apply(path, code=1)
    assert list(statuses(out).values()) == [
        "masked",
        "unreadable",
        "unreadable",
        "masked",
        "unreadable",
    ]
    assert [label for label, _ in read_records(out).values()] == [10, -1, 12, 13, -1]


def test_an_index_that_stops_early_is_reported(apply, tmp_path, faces):
    path = write_records(tmp_path / "in", dict(enumerate((0, face) for face in faces)))
    path.with_suffix(".idx").write_text("0\t0\n")
    assert "more records" in rows(apply(path, code=1))[-1]["reason"]


def test_a_finished_container_is_confirmed_or_made_anew(apply, tmp_path, conventions, faces):
    source = write_records(tmp_path / "in", conventions["classic"])
    before = contents(apply(source))
    assert contents(apply(source)) == before
    write_records(tmp_path / "in", conventions["classic"] | {1: (7, faces[3])})
    assert contents(apply(source)) == contents(apply(source, out="fresh")) != before


@pytest.mark.parametrize("format", ["recordio", "webdataset"])
def test_shares_of_a_mixed_set_combine_into_the_same_container(
    apply, tmp_path, portrait, face, format
):
    crop = encoded(align(portrait, face.five_points))
    source = write_records(tmp_path / "in", {key: (key // 9, crop) for key in range(200)})
    options = ("--aligned", "--probability", 0.3, "--format", format)
    whole = apply(source, *options, out="whole")
    for share in (2, 1):
        parts = apply(source, *options, "--shard", f"{share}/2")
    assert contents(parts) == contents(whole)
    found = list(statuses(whole).values())
    assert 40 < found.count("masked") == 200 - found.count("unmasked") < 80
    assert sum(item.read() == crop for item in open_inputs([whole])) == found.count("unmasked")


def test_a_payload_is_split_at_the_magic_number_as_mxnet_does():
    """The expected bytes were written by mxnet 1.9.1."""
    payload = b"abcd" + MAGIC + b"e" + MAGIC + b"fgh" + MAGIC + b"i"
    expected = "0a23d7ce0400002061626364 0a23d7ce08000040650a23d7ce666768 0a23d7ce0100006069000000"
    assert recordio.frame(payload) == bytes.fromhex(expected)


@given(st.lists(st.sampled_from([MAGIC, b"a", b"abcd", b"\0\0"])))
def test_any_payload_comes_back(pieces):
    header, image = recordio.make_header([3, 4]), b"".join(pieces)
    assert recordio.read_record(io.BytesIO(recordio.frame(header + image)), 0) == (header, image)


def test_no_byte_depends_on_the_photos_beside_one(apply, tmp_path, faces, blank, monkeypatch):
    """Each of these takes another number of steps."""
    files = {"a/1.jpg": faces[0], "a/2.jpg": b"", "b/3.jpg": blank, "b/4.jpg": faces[1]}
    source, options = write(tmp_path / "in", files), ("--format", "recordio", "--variants", 3)
    together = contents(apply(source, *options, code=1))
    monkeypatch.setattr("maskgen.steps._MOST_TASKS", 1)
    assert contents(apply(source, *options, out="alone", code=1)) == together
