"""Zip and tar files, whole and broken, and the names of their members."""

import itertools

import pytest
from container_helpers import write_archive, write_records, write_tar, write_zip
from helpers import contents, rows, statuses, write
from hypothesis import given
from hypothesis import strategies as st

from maskgen import MaskgenError
from maskgen.containers.sources import open_inputs
from maskgen.dataset.tasks import Names
from maskgen.errors import UnreadableError


def test_zip_names_are_utf8_even_without_the_flag(apply, tmp_path, faces):
    path = write_zip(tmp_path / "a.zip", [("JosXX.jpg", faces[0])])
    path.write_bytes(path.read_bytes().replace(b"JosXX", "José".encode()))
    assert statuses(apply(path)) == {"José.jpg": "masked"}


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


def test_names_that_differ_only_in_case_keep_apart_on_macos(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    assert list(map(Names().take, ["IMG.JPG", "img.jpg"])) == ["IMG.JPG", "img~2.jpg"]


def test_devices_and_streams_are_no_names_on_windows(tmp_path, monkeypatch):
    names = ["console.jpg", "12:30.jpg", "a/NUL.jpg", "com1/a.jpg"]
    path = write_tar(tmp_path / "a.tar", [(name, b"x") for name in names])
    assert not any(item.fault for item in open_inputs([path]))
    monkeypatch.setattr("sys.platform", "win32")
    assert [item.name for item in open_inputs([path]) if not item.fault] == names[:1]


def test_zip_names_in_another_encoding_need_it_named(apply, tmp_path, faces):
    path = write_zip(tmp_path / "a.zip", [("AAAA/1.jpg", faces[0])])
    path.write_bytes(path.read_bytes().replace(b"AAAA/", "甲组/".encode("gbk")))
    assert not apply(path, code=2).exists()
    assert not apply(path, "--zip-encoding", "nonsense", code=2).exists()
    assert statuses(apply(path, "--zip-encoding", "gbk")) == {"甲组/1.jpg": "masked"}
