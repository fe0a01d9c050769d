"""Record files, archives and WebDataset shards, whole and broken."""

import base64
import io
import itertools
import json
import struct
import tarfile
import zipfile

import numpy as np
import PIL.Image
import pytest
import webdataset
from helpers import QUICK, contents, encoded, head, rows, statuses, write
from hypothesis import given
from hypothesis import strategies as st

from maskgen import MaskgenError
from maskgen.containers import recordio
from maskgen.containers.sources import open_inputs
from maskgen.dataset.tasks import Names
from maskgen.errors import UnreadableError
from maskgen.faces.align import align

MAGIC = bytes.fromhex("0a23d7ce")


@pytest.fixture(scope="module")
def faces(portrait):
    return [encoded(head(portrait, i)) for i in range(4)]


@pytest.fixture(scope="module")
def blank(portrait):
    return encoded(portrait[400:, 400:])


@pytest.fixture
def apply(cli, tmp_path):
    def apply(source, *options, out="out", code=0):
        result = cli("apply", source, "-o", tmp_path / out, *QUICK, *options)
        assert result.exit_code == code, result.output
        return tmp_path / out

    return apply


def write_records(folder, records):
    """Write {key: (label or labels, image)} straight from the format's description."""
    data, index = b"", ""
    for key, (label, image) in records.items():
        many = label if isinstance(label, list) else []
        payload = struct.pack(f"<IfQQ{len(many)}f", len(many), 0 if many else label, key, 0, *many)
        payload += image
        index += f"{key}\t{len(data)}\n"
        data += MAGIC + struct.pack("<I", len(payload)) + payload + bytes(-len(payload) % 4)
    return write(folder, {"train.rec": data, "train.idx": index.encode()}) / "train.rec"


def read_records(folder):
    data, records = (folder / "train.rec").read_bytes(), {}
    for line in (folder / "train.idx").read_text().splitlines():
        key, offset = map(int, line.split("\t"))
        magic, length, flag, label = struct.unpack_from("<4sIIf", data, offset)
        assert magic == MAGIC
        labels = list(struct.unpack_from(f"<{flag}f", data, offset + 32))
        records[key] = (labels or label, data[offset + 32 + 4 * flag : offset + 8 + length])
    return records


def write_tar(path, members):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as tar:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o120777 if isinstance(content, str) else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
    return path


def write_archive(path, members):
    return (write_zip if path.suffix == ".zip" else write_tar)(path, members)


def samples(folder):
    return list(webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=False))


@pytest.fixture
def conventions(faces, blank):
    images = [(7, faces[0]), (7, blank), (9, faces[1])]
    return {
        "classic": {
            **dict(enumerate(images, 1)),
            4: ([1, 3], b""),
            5: ([3, 4], b""),
            0: ([4, 6], b""),
        },
        "no header": dict(enumerate(images)),
        "many labels": {
            2 * key: ([label, 1.5], image) for key, (label, image) in enumerate(images)
        },
    }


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


def test_samples_keep_their_own_labels(apply, tmp_path, faces):
    write_tar(tmp_path / "in/1.tar", [("a.cls", b"3"), ("a.jpg", faces[0]), ("a.b.jpg", faces[1])])
    write_tar(tmp_path / "in/2.tar", [("a.cls", b"5"), ("a.png", faces[2])])
    folder = contents(apply(tmp_path / "in", "--format", "folder"))
    assert (folder["a.cls"], folder["a~2.cls"], "a~2.png" in folder) == (b"3", b"5", True)
    records = read_records(apply(tmp_path / "in", "--format", "recordio", out="records"))
    assert [records[key][0] for key in (1, 2, 3)] == [3, 3, 5]


def test_a_stray_photo_does_not_hide_a_data_set(apply, tmp_path, conventions, faces):
    write_records(tmp_path / "in", conventions["classic"])
    assert not apply(write(tmp_path / "in", {"sample.jpg": faces[0]}), code=2).exists()


def test_zip_names_are_utf8_even_without_the_flag(apply, tmp_path, faces):
    path = write_zip(tmp_path / "a.zip", [("JosXX.jpg", faces[0])])
    path.write_bytes(path.read_bytes().replace(b"JosXX", "José".encode()))
    assert statuses(apply(path)) == {"José.jpg": "masked"}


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


@pytest.mark.parametrize("name", ["lfw.zip", "lfw_20240101.tar", "lfw.tgz"])
def test_an_archive_gives_what_its_folder_does(apply, tmp_path, faces, name):
    files = {"lfw/A/A_0001.jpg": faces[0], "lfw/B Jr./张.jpg": faces[1]}
    extra = {"./lfw/pairs.txt": b"10\t300", "__MACOSX/lfw/._x.jpg": b"x"}
    extra |= dict.fromkeys(["Thumbs.db", "lfw/a.xmp", "lfw/a.MOV", "unmasked.zip"], b"x")
    out = contents(apply(write_archive(tmp_path / name, (files | extra).items())))
    expected = contents(apply(write(tmp_path / "in", files), out="plain"))
    records = {name: out[name] for name in ("run.json", ".maskgen-ledger.jsonl")}
    assert out == expected | records | {"lfw/pairs.txt": b"10\t300"}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_no_member_escapes_or_replaces_another(apply, tmp_path, faces, name):
    bad = [
        "../x.jpg",
        f"{tmp_path}/y.jpg",
        "a/../../z.txt",
        "..\\w.jpg",
        "C:/v.jpg",
        "./C:/elsewhere/a.jpg",
        "a/D:s.jpg",
        "a/.. /r.jpg",
        "n" * 300 + ".jpg",
    ]
    members = [("ok.jpg", faces[0]), *((n, faces[0]) for n in bad), ("up", str(tmp_path))]
    members += [("up/t.jpg", faces[0]), ("ok.jpg", faces[1]), ("ok.jpg/u.jpg", faces[2])]
    members += [("run.json", b"theirs"), (".maskgen/0-0", b"x")]
    out = apply(write_archive(tmp_path / name, members), code=1)
    assert {path.name for path in tmp_path.iterdir()} == {name, "out"}
    assert not any(path.is_symlink() for path in out.rglob("*"))
    assert [row["status"] for row in rows(out)].count("unreadable") == len(bad) + 1
    assert len({row["output"] for row in rows(out) if row["status"] == "masked"}) == 4
    assert (out / "run~2.json").read_bytes() == b"theirs"


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_a_member_of_absurd_size_is_not_unpacked(apply, tmp_path, faces, monkeypatch, name):
    monkeypatch.setattr("maskgen.containers.archives.MAX_MEMBER_BYTES", 2**20)
    members = [("bomb.jpg", bytes(2**20 + 1)), ("a.jpg", faces[0])]
    members += [(f"{n}.txt", b" " * 2**20) for n in range(40)]
    monkeypatch.setattr("maskgen.containers.archives.MAX_EXPANSION", 10)
    out = apply(write_archive(tmp_path / name, members), code=1)
    assert "absurd size" in rows(out)[0]["reason"]
    assert statuses(out)["a.jpg"] == "masked"
    assert sum(map(len, contents(out).values())) < 3 * 2**20


@pytest.mark.parametrize("damage", ["cut", "cut at a header", "header", "cut tgz", "zip"])
def test_a_damaged_archive_is_reported_and_the_rest_go_on(apply, tmp_path, faces, damage):
    name = {"cut tgz": "a.tgz", "zip": "a.zip"}.get(damage, "a.tar")
    path = write_archive(tmp_path / name, [(f"p/{i}.jpg", face) for i, face in enumerate(faces)])
    data = bytearray(path.read_bytes())
    third = data.find(b"p/2.jpg")
    if damage in ("header", "zip"):
        data[third + 90 : third + 130] = b"x" * 40
    else:
        del data[third if damage == "cut at a header" else len(data) * 6 // 10 :]
    path.write_bytes(data)
    found = statuses(apply(path, code=1))
    assert "unreadable" in found.values()
    assert found["p/0.jpg"] == "masked"
    assert "cut" in damage or found["p/3.jpg"] == "masked"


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


@pytest.mark.parametrize("name", ["train.rec", "train.idx", "a.zip", "a.tar", "a.tgz", "00000.tar"])
@given(
    edits=st.lists(st.tuples(st.integers(0, 2200), st.binary(max_size=4)), min_size=1, max_size=4)
)
def test_any_damage_gives_items_or_a_clear_error(tmp_path_factory, name, edits):
    folder = tmp_path_factory.mktemp("fuzz")
    if name.startswith("train"):
        write_records(
            folder, {0: ([3, 4], b""), 1: (1, b"image"), 2: ([1, 2], b"x"), 3: ([1, 3], b"")}
        )
    else:
        write_archive(
            folder / name, [("p/a.jpg", b"image"), ("p/a.cls", b"1"), ("é" * 70 + ".jpg", b"x")]
        )
    data = bytearray((folder / name).read_bytes())
    for place, noise in edits:
        data[place % len(data) : place % len(data) + max(len(noise), 1)] = noise
    (folder / name).write_bytes(data)
    try:
        items = list(itertools.islice(open_inputs([folder / name]), 50))
    except MaskgenError as error:
        assert name.split(".")[0] in str(error)
        return
    for item in items:
        assert isinstance(item.identity, str | None)
        try:
            assert len(item.read()) <= len(data) * 20
        except UnreadableError as error:
            assert str(error)


@given(st.lists(st.lists(st.sampled_from(["a", "a~", "a~2", "b.c"]), min_size=1, max_size=3)))
def test_names_never_clash_as_files_or_folders(wanted):
    names = Names()
    taken = [names.take("/".join(parts)) for parts in wanted]
    assert len(set(taken)) == len(taken)
    assert not any(b.startswith(a + "/") for a in taken for b in taken)


@pytest.mark.parametrize("name", ["phone.tar", "phone_001.tar"])
def test_videos_and_sidecars_named_like_their_photos_stay_behind(apply, tmp_path, faces, name):
    files = {"jpg": faces[0], "MOV": b"unmasked video", "xmp": b"location"}
    members = [(f"IMG_{n}.{suffix}", data) for n in (1, 2) for suffix, data in files.items()]
    out = apply(write_tar(tmp_path / name, members))
    assert list(statuses(out).values()) == ["masked"] * 2
    assert not any(
        b"unmasked video" in data or b"location" in data for data in contents(out).values()
    )


def test_what_a_container_cannot_hold_is_refused_first(apply, tmp_path, faces, monkeypatch):
    shard = write_tar(tmp_path / "00000.tar", [("k.a.jpg", faces[0]), ("k.b.jpg", faces[1])])
    assert not apply(shard, "--variants", 2, code=2).exists()
    monkeypatch.setattr("maskgen.dataset.sinks.MAX_RECORDS", 3)
    assert not apply(shard, "--variants", 2, "--format", "recordio", code=2).exists()


def test_names_that_differ_only_in_case_keep_apart_on_macos(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    assert list(map(Names().take, ["IMG.JPG", "img.jpg"])) == ["IMG.JPG", "img~2.jpg"]


def test_devices_and_streams_are_no_names_on_windows(tmp_path, monkeypatch):
    names = ["console.jpg", "12:30.jpg", "a/NUL.jpg", "com1/a.jpg"]
    path = write_tar(tmp_path / "a.tar", [(name, b"x") for name in names])
    assert not any(item.fault for item in open_inputs([path]))
    monkeypatch.setattr("sys.platform", "win32")
    assert [item.name for item in open_inputs([path]) if not item.fault] == names[:1]


def array_file(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.zip", "00000.tar"])
def test_only_harmless_side_files_are_copied(apply, tmp_path, portrait, faces, name):
    kept = {"a.json": b'{"age": 3}', "a.pts": b"1 2\r\n", "a.md": "é".encode("utf-16")}
    kept |= {"a.emb.npy": array_file(np.ones(512, "f")), "a.depth.npy": array_file(np.eye(99))}
    left = ["a.mts", "a.jpg_original", "a.jpg.gz", "a.tar.zst", "a.pdf", "bare", "photo.txt"]
    left = dict.fromkeys(left, faces[1]) | {"a.npy": array_file(portrait[:99, :99])}
    left["a.face.npy"] = array_file(portrait[:48, :48] / np.float32(255))
    kept["a.points.npy"] = array_file(np.ones((1, 478, 3)))
    left["labelme.json"] = b'{"imageData": "%b"}' % base64.b64encode(faces[1])
    path = write_archive(tmp_path / name, sorted(({"a.jpg": faces[0]} | kept | left).items()))
    out = contents(apply(path, "--format", "folder"))
    assert out.keys() & (kept | left).keys() == kept.keys()
    assert all(out[name] == kept[name] for name in kept)


@pytest.mark.parametrize("format", ["webdataset", "folder"])
def test_side_pictures_are_copied_and_further_photos_masked(apply, tmp_path, portrait, format):
    photo = PIL.Image.fromarray(head(portrait))
    lifelike = np.array(photo.convert("L"))
    classes = PIL.Image.fromarray((np.indices((200, 200))[0] // 40).astype(np.uint8))
    maps = {
        "depth.png": encoded(lifelike.astype(np.uint16) * 4, "PNG"),
        "d.png": encoded(lifelike.astype(np.uint16) * 9, "PNG"),
        "mask.jpg": encoded(lifelike),
        "png": encoded(classes.convert("P"), "PNG"),
        "parts.tif": encoded(classes.convert("RGB"), "TIFF"),
    }
    photos = {"jpg": encoded(photo), "ir.png": encoded(lifelike, "PNG")}
    photos["nir.png"] = encoded(lifelike.astype(np.uint16) * 4, "PNG")
    photos["mask.png"] = encoded(photo, "PNG")
    shard = write_tar(tmp_path / "00000.tar", [(f"k.{e}", d) for e, d in (maps | photos).items()])
    out = apply(shard, "--format", format)
    assert statuses(out) == {f"k.{extension}": "masked" for extension in photos}
    files = samples(out)[0] if format == "webdataset" else contents(out)
    files = {name.removeprefix("k."): data for name, data in files.items()}
    assert all(files[extension] == data for extension, data in maps.items())


def test_zip_names_in_another_encoding_need_it_named(apply, tmp_path, faces):
    path = write_zip(tmp_path / "a.zip", [("AAAA/1.jpg", faces[0])])
    path.write_bytes(path.read_bytes().replace(b"AAAA/", "甲组/".encode("gbk")))
    assert not apply(path, code=2).exists()
    assert not apply(path, "--zip-encoding", "nonsense", code=2).exists()
    assert statuses(apply(path, "--zip-encoding", "gbk")) == {"甲组/1.jpg": "masked"}
