"""WebDataset shards: their keys, samples and labels."""

import json

import webdataset
from container_helpers import read_records, samples, write_tar
from helpers import contents, rows, write


def test_samples_keep_their_own_labels(apply, tmp_path, faces):
    write_tar(tmp_path / "in/1.tar", [("a.cls", b"3"), ("a.jpg", faces[0]), ("a.b.jpg", faces[1])])
    write_tar(tmp_path / "in/2.tar", [("a.cls", b"5"), ("a.png", faces[2])])
    folder = contents(apply(tmp_path / "in", "--format", "folder"))
    assert (folder["a.cls"], folder["a~2.cls"], "a~2.png" in folder) == (b"3", b"5", True)
    records = read_records(apply(tmp_path / "in", "--format", "recordio", out="records"))
    assert [records[key][0] for key in (1, 2, 3)] == [3, 3, 5]


def test_input_folders_that_are_people_keep_apart(cli, tmp_path, faces):
    people = write(tmp_path / "in", {"ann/1.jpg": faces[0], "bo/1.jpg": faces[1]})
    cli("apply", people / "ann", people / "bo", "-o", tmp_path / "out", "--format", "webdataset")
    assert [sample["cls"] for sample in samples(tmp_path / "out")] == [b"0", b"1"]


def test_names_with_dots_become_whole_samples(apply, tmp_path, faces):
    files = {"Jr./Jr._1.jpg": faces[0], "Jr./Jr._2.jpg": faces[1], "x/a.jpg": faces[2]}
    found = samples(apply(write(tmp_path / "in", files), "--format", "webdataset"))
    assert [json.loads(sample["json"])["source"] for sample in found] == list(files)
    assert [(sample["cls"], "jpg" in sample) for sample in found] == [(b"0", True)] * 2 + [
        (b"1", True)
    ]


def test_shards_keep_their_names_keys_and_side_files(apply, tmp_path, faces, blank):
    (tmp_path / "in").mkdir()
    for shard, images in (("a", faces[:2]), ("b", [faces[2], blank])):
        with webdataset.TarWriter(str(tmp_path / f"in/{shard}.tar"), encoder=False) as writer:
            for key, image in enumerate(images):
                writer.write({"__key__": f"k{key}", "jpg": image, "cls": b"3", "meta.json": b"{}"})
    out = apply(tmp_path / "in")
    for before, after in zip(samples(tmp_path / "in"), samples(out), strict=True):
        assert all(before[field] == after[field] for field in ("__key__", "cls", "meta.json"))
        assert (before["jpg"] == after["jpg"]) == (before["jpg"] == blank)
    assert [(row["output"], row["key"]) for row in rows(out)][1:3] == [
        ("a.tar", "k1"),
        ("b.tar", "k0"),
    ]
    folder = apply(tmp_path / "in", "--format", "folder", out="folder")
    assert {"k0.jpg", "k0.cls", "k0~2.jpg", "k0~2.meta.json"} <= set(contents(folder))
    doubled = samples(apply(tmp_path / "in/a.tar", "--variants", 2, out="doubled"))
    assert [(s["__key__"], s["cls"]) for s in doubled][:2] == [("k0_v1", b"3"), ("k0_v2", b"3")]


def test_what_a_container_cannot_hold_is_refused_first(apply, tmp_path, faces, monkeypatch):
    shard = write_tar(tmp_path / "00000.tar", [("k.a.jpg", faces[0]), ("k.b.jpg", faces[1])])
    assert not apply(shard, "--variants", 2, code=2).exists()
    monkeypatch.setattr("maskgen.dataset.sinks.MAX_RECORDS", 3)
    assert not apply(shard, "--variants", 2, "--format", "recordio", code=2).exists()
