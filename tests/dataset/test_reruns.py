"""What `apply` makes of labels and side files, at first and when they change."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest
from helpers import QUICK, contents, encoded, rows, write

from maskgen.containers.sources import open_inputs
from maskgen.faces.align import align

STORED = Path(__file__).parents[1] / "stored/0.2.0"


@pytest.fixture
def shard(tmp_path, portrait, face):
    """Write a shard with a crop for each of {key: {extension: side file}}."""
    crop = encoded(align(portrait, face.five_points))

    def shard(samples):
        with tarfile.open(tmp_path / "train-000000.tar", "w") as tar:
            for key, sides in samples.items():
                for extension, text in ({"jpg": crop} | sides).items():
                    data = text if isinstance(text, bytes) else text.encode()
                    entry = tarfile.TarInfo(f"{key}.{extension}")
                    entry.size = len(data)
                    tar.addfile(entry, io.BytesIO(data))
        return tmp_path / "train-000000.tar"

    return shard


@pytest.fixture
def apply(cli, tmp_path):
    def apply(source, format, *options, out="out", code=0):
        words = source, "-o", tmp_path / out, "--aligned", "--format", format, *QUICK, *options
        result = cli("apply", *words)
        assert result.exit_code == code, result.output
        return tmp_path / out

    return apply


def classes(*labels):
    return {key: {"cls": label} for key, label in enumerate(labels)}


@pytest.mark.parametrize(
    ("labels", "numbers"),
    [
        (["5\n", "\ufeff7", "5"], [5, 7, 5]),
        (["5.0", "-1", "16777216"], [5, -1, 2**24]),
        (["n5", "n6", "n5"], [0, 1, 0]),
        (["20240100", "20240101", "3"], [0, 1, 2]),
        (["07", "7", "0.5"], [0, 1, 2]),
    ],
)
def test_a_record_file_keeps_classes_apart(shard, apply, labels, numbers):
    out = apply(shard(classes(*labels)), "recordio")
    assert [item.record().labels[0] for item in open_inputs([out])] == numbers
    table = json.loads((out / "identities.json").read_text())
    assert [table[str(n)] for n in numbers] == [label.strip("\n\ufeff") for label in labels]


def test_a_sample_without_a_class_joins_no_other(shard, apply):
    out = apply(shard({"a": {"cls": "0"}, "b": {}}), "recordio")
    assert json.loads((out / "identities.json").read_text()) == {"0": "0", "1": None}


@pytest.mark.parametrize("format", ["folder", "webdataset", "recordio"])
@pytest.mark.parametrize("records", [False, True])
def test_a_rerun_follows_labels_mends_outputs_and_loses_none(shard, apply, format, records):
    def source(*labels):
        path = shard(classes(*labels))
        if records:
            shutil.rmtree(path.parent / "records", ignore_errors=True)
            return apply(path, "recordio", "--probability", 0, out="records") / "train.rec"
        return path

    apply(source("0", "0", "1"), format)
    changed = source("7", "7", "8")
    fresh = contents(apply(changed, format, out="fresh"))
    out = apply(changed, format)
    assert contents(out) == fresh
    (out / rows(out)[0]["output"]).write_bytes(b"")
    assert contents(apply(changed, format)) == fresh
    assert contents(apply(source("7"), format, code=1)) == fresh


@pytest.mark.parametrize(("format", "name"), [("folder", "coco"), ("recordio", "identities")])
def test_side_files_give_way_to_the_runs_own(shard, apply, format, name):
    source = shard({key: {"json": key} for key in ("run", name)})
    for _ in range(2):
        out = contents(apply(source, format, *["--labels"] * (format == "folder")))
        assert (out["run~2.json"], out[f"{name}~2.json"]) == (b"run", name.encode())


@pytest.mark.parametrize("name", ["folder", "webdataset", "recordio"])
def test_a_folder_without_a_ledger_is_refused_unchanged(cli, tmp_path, name):
    """Even where run.json is this version's, nothing tells whose the other files are."""
    words = "apply", STORED / "photos", "--format", name, *QUICK, "-o"
    cli(*words, tmp_path / "new")
    out = shutil.copytree(STORED / name, tmp_path / "old")
    before = contents(write(out, {"run.json": (tmp_path / "new/run.json").read_bytes()}))
    assert "choose another output folder" in cli(*words, out).output
    assert contents(out) == before


def test_a_contact_sheet_of_the_users_is_kept(cli, tmp_path):
    assert cli("apply", "-o", tmp_path, *QUICK).exit_code == 0
    write(tmp_path, {"contact_sheet.png": b"mine"})
    assert "--overwrite" in cli("apply", "-o", tmp_path, *QUICK).output
    assert (tmp_path / "contact_sheet.png").read_bytes() == b"mine"
    assert cli("apply", "-o", tmp_path, *QUICK, "--overwrite").exit_code == 0


@pytest.mark.parametrize("format", ["folder", "webdataset", "recordio"])
@pytest.mark.parametrize("kept", [0, 900])
def test_a_half_copied_photo_keeps_its_output(apply, portrait, face, tmp_path, format, kept):
    crop = encoded(align(portrait, face.five_points))
    photos = write(tmp_path / "in", {"a.jpg": crop, "b.jpg": crop})
    before = contents(out := apply(photos, format))
    assert contents(apply(write(photos, {"a.jpg": crop[:kept]}), format, code=1)) == before
    after = contents(apply(write(photos, {"c.jpg": crop}), format, code=1))
    assert after["a.jpg"] == before["a.jpg"] if format == "folder" else after == before
    apply(write(photos, {"a.jpg": crop}), format)
    assert contents(out) == contents(apply(photos, format, out="fresh"))


@pytest.mark.parametrize("name", ["coco.json", "manifest.jsonl", "0.jpg", "0.cls"])
def test_an_edited_output_is_kept_and_a_damaged_one_is_made_again(shard, apply, portrait, name):
    words = shard(classes("5")), "folder", "--labels"
    fresh = contents(out := apply(*words))
    edited = encoded(portrait) if name == "0.jpg" else fresh[name].replace(b"5", b"6")
    before = contents(write(out, {name: edited}))
    (out / ".maskgen-ledger.jsonl").touch()  # as a copy of the folder does
    assert contents(apply(*words, code=1)) == before
    assert contents(apply(*words, "--overwrite")) == fresh
    write(out, {name: fresh[name][:-30]})
    assert contents(apply(*words)) == fresh
