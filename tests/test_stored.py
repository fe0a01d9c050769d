"""What version 0.2.0 wrote, from cuts of the sample portrait, still opens whole.

The files in `stored/0.2.0` are never made anew: a new format gets a folder of its own.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, contents, rows

from maskgen import Face, Masker, MaskSettings, read_image
from maskgen.containers.sources import open_inputs
from maskgen.recognition import load_model
from maskgen.templates import load_template

PHOTOS = [f"{person}/{number}.jpg" for person in ("ann", "bob") for number in range(3)]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/0.2.0", tmp_path / "stored"))
    return Path()


@pytest.mark.parametrize("format", ["folder", "webdataset", "recordio"])
def test_a_run_gives_its_images_people_and_faces(stored, cli, format):
    items = list(open_inputs([format]))
    assert [item.read() for item in items] == [Path("folder", n).read_bytes() for n in PHOTOS]
    people = ("ann", "bob") if format == "folder" else ("0", "1")
    assert [item.identity for item in items] == [person for person in people for _ in range(3)]
    result = cli(
        "apply", "photos", "-o", "again", "--landmarks", f"{format}/manifest.jsonl", *QUICK
    )
    assert result.exit_code == 0, result.output
    for old, new in zip(rows(stored / format), rows(stored / "again"), strict=True):
        for field in "box", "landmarks", "found_by", "template":
            assert new["faces"][0][field] == old["faces"][0][field]


@pytest.mark.parametrize("format", ["folder", "webdataset", "recordio"])
def test_a_rerun_with_other_settings_costs_a_run_nothing(stored, cli, format):
    before = contents(stored / format)
    result = cli("apply", "photos", "-o", format, "--format", format, "--seed", 1, *QUICK)
    assert result.exit_code and "seed" in result.output
    assert contents(stored / format) == before


def test_a_build_is_scored_with_its_folds_and_scenarios(stored, cli):
    pytest.importorskip("torch")
    result = cli("eval-pairs", "build", "--model", "training/model.safetensors", "--json", "a.json")
    assert result.exit_code == 0, result.output
    old, new = (json.loads(Path(name).read_text()) for name in ("result.json", "a.json"))
    assert old.keys() <= new.keys()
    assert (new["pairs"], len(new["folds"])) == (8, 2)
    counts = {name: entry["pairs"] for name, entry in new["scenarios"].items()}
    assert counts == dict.fromkeys(old["scenarios"], 2)


def test_a_template_keeps_its_points_and_straps_and_draws(stored):
    template, notes = load_template(Path("templates/mine.png")), Path("templates/mine.json")
    assert template.points.tolist() == json.loads(notes.read_text())["points"]
    assert template.straps.anchors.tolist() == [[19, 34], [28, 81], [145, 35], [135, 80]]
    assert (template.straps.color, template.straps.width) == ((32, 32, 34), 3)
    face = Face.from_dict(rows(stored / "folder")[0]["faces"][0])
    masker = Masker(MaskSettings("templates"))
    masked = masker.draw(read_image("photos/ann/0.jpg"), face, masker.choose())
    x, y = face.landmarks[62].astype(int)
    assert masked[y, x].max() < 80


def test_a_checkpoint_gives_the_embedding_that_it_gave(stored):
    pytest.importorskip("torch")
    then = [0.1943, 0.1396, -0.0795, 0.0231, 0.2458, 0.3112, -0.0856, 0.0008]
    model = load_model("training/model.safetensors", "cpu")
    now = model(read_image("build/aligned/ann_0_0000.jpg")[np.newaxis])
    assert now[0] == pytest.approx(then, abs=0.005)


def test_a_finished_training_run_is_exported_without_training_again(stored, cli):
    pytest.importorskip("dlib")
    pytest.importorskip("torch")
    before = contents(stored / "training")
    options = "--detector hog --width 2 --depths 1,1,1,1 --embedding 8 --epochs 2 --batch 2 --fp32"
    options += " --holdout 0.34 --compact"
    result = cli("train", "photos", "-o", "training", *options.split(), *QUICK)
    assert result.exit_code == 0, result.output
    after = contents(stored / "training")
    assert "compact.safetensors" in after
    assert all(after[name] == before[name] for name in ("model.safetensors", "history.json"))
