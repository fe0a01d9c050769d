"""The study: its models and tables, its faces, PDSN and Table 3."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from test_training import ALIGNED, QUICK, TINY, WORDS, people, torch  # noqa: F401

from maskgen import RandomMask, find_face, mask_image, read_image
from maskgen.faces.align import ARCFACE_POINTS, align
from maskgen.images import write_image
from maskgen.models.cbam import checkpoint
from maskgen.models.cbam.network import Network
from maskgen.recognition.settings import DataSettings, Protocol, StudySettings
from maskgen.recognition.study import pdsn, sweep
from maskgen.recognition.study.pictures import Pictures, cut_at_eyes
from maskgen.recognition.study.plan import plan, variants
from maskgen.recognition.study.verification import by_people
from maskgen.recognition.training import loop
from maskgen.recognition.training.cache import cached_crops
from maskgen.recognition.training.framing import frame_masked
from maskgen.recognition.training.heads import Head

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr(loop, "write_curves", lambda *_: None)


@pytest.fixture(scope="module")
def photos(tmp_path_factory, portrait):
    """Two "people", the portrait and its mirror image, in five shades, with a pair list."""
    folder = tmp_path_factory.mktemp("study") / "photos"
    for person, photo in ("a", portrait[:256, 100:356]), ("b", portrait[:256, 356:100:-1]):
        for number in range(5):
            write_image(folder / person / f"{number}.png", photo // 4 * 3 + 10 * number)
    write_image(folder / "b" / "blank.png", np.zeros((64, 64, 3), np.uint8))
    pairs = [(f"a/{i}", f"{p}/{j}", p == "a") for i in range(5) for j in range(i) for p in "ab"]
    lines = [f"{a}.png {b}.png {same:d}" for a, b, same in [("a/0", "b/blank", False), *pairs]]
    (folder / "pairs.txt").write_text("\n".join(lines))
    return folder


def test_the_study_trains_each_model_once_and_reports_each_case(people, tmp_path, cli, monkeypatch):
    trained, splits = [], set()

    def note(self):
        shape, settings = self.settings.architecture, self.samples.settings
        trained.append((shape.attention, shape.crop, settings.mask_probability, self.settings.seed))
        splits.add(self.samples.held_out.tobytes())
        number = len(trained)
        self.history.held_out.append({"images": 6, "clean": number, "masked": 50 + 2 * number})

    monkeypatch.setattr(loop.Trainer, "_test", note)
    monkeypatch.setattr(loop.Trainer, "step", lambda *_: torch.zeros(()))
    report, cropping = (
        tmp_path / "study.md",
        "| 0.7 | 52.00 (85.46) | 1.00 (86.85) | 54.00 (82.53) |",
    )
    words = ["study", people, "-o", tmp_path, "--aligned", "--epochs", 1, "--crops", 0.7, *WORDS]
    with monkeypatch.context() as quick:
        quick.setattr("maskgen.recognition.study.report.write_figure", lambda *_: None)
        assert cli(*words, "--part", "cropping").exit_code == 0
        assert trained[:4] == [("cbam", crop, m, 0) for crop in (0.7, None) for m in (1, 0)]
        assert cropping in (text := report.read_text())
        assert (
            "| Gain of 0.7 over uncut | -4.00 (-3.04) | -2.00 (+40.02) | -4.00 (+38.84) |" in text
        )
        assert cli(*words, "--part", "attention").exit_code == 0
        assert cropping in report.read_text()
        assert cli(*words, "--part", "headline", "--seeds", 2).exit_code == 0
        assert trained[12:] == [(*model[:3], 1) for model in trained[:4]] and len(splits) == 1
        assert "| 0.7 | 64.00 ± 16.97 (85.46) | 7.00 ± 8.49 (86.85) |" in report.read_text()
        assert "| Gain of 0.7 over uncut | -4.00 ± 0.00 (-3.04) |" in report.read_text()
        assert cli(*words, "--part", "comparison").exit_code == 0
    assert cli(*words, "--seeds", 1).exit_code == 0
    assert len(trained) == len(json.loads((tmp_path / "study.json").read_text())["models"]) == 24
    assert "not run" not in report.read_text() and "| ArcFace | PDSN |" in report.read_text()
    assert all(read_image(tmp_path / f"{name}.png").std() for name in ("cropping", "comparison"))
    assert "own_eyes was True" in cli(*words, "--fixed-row").output


def test_the_study_takes_whole_grey_images_with_the_person_in_the_name(people, tmp_path, cli):
    for path in people.glob("*/*"):
        write_image(tmp_path / "in" / f"{path.stem}.pgm", read_image(path)[:, :80])
    words = ["study", tmp_path / "in", "-o", tmp_path / "run", "--whole", "--person", r"^(p\d)-"]
    assert cli(*words).exit_code == 2
    result = cli(*words, "--part", "plain", "--epochs", 1, *WORDS)
    assert result.exit_code == 0 and "6 held-out faces of 3 people" in result.output
    models = json.loads((tmp_path / "run" / "study.json").read_text())["models"]
    assert [model["attention"] for model in models] == ["none", "bam", "se", "cbam"]
    assert all("masked" not in model["held_out"] for model in models)


def test_the_full_study_has_78_models():
    tables = plan(StudySettings())
    assert len(variants(tables)) == 78
    assert all(cell.paper for each in tables[1:] for r in each.rows.values() for cell in r.values())


def test_a_checkpoint_starts_every_attention_and_sets_the_sizes(people, tmp_path, cli):
    start, out = tmp_path / "start.safetensors", tmp_path / "run"
    checkpoint.save(start, Network(replace(TINY, crop=None, flatten=True)), {"steps": 1})
    words = ["study", people, "-o", out, "--whole", "--part", "plain", "--init", start]
    result = cli(*words, "--width", 8)
    assert "its width is 4, not 8" in result.output and not out.exists()
    assert cli(*words, "--epochs", 1, "--device", "cpu", "--jobs", 1).exit_code == 0
    shape = checkpoint.load(out / "models/se-softmax-uncut-clean/model.safetensors")[0].architecture
    assert shape == replace(TINY, attention="se", crop=None, flatten=True)


def test_models_train_side_by_side_and_one_verifies_masked_pairs(photos, tmp_path):
    def study(**options):
        asked, settings = StudySettings(("headline",), seeds=1), replace(QUICK, epochs=1)
        return sweep.run_study(photos, tmp_path, asked, settings, device="cpu", jobs=1, **options)

    studied = study(parallel=2, lfw=photos)
    assert len(studied.results) == 4
    assert "| 2 | 20 | 50.00 |" in studied.markdown and "shows no face: 1." in studied.markdown
    model = tmp_path / "models/cbam-softmax-crop0.7-masked/model.safetensors"
    weights = checkpoint.load(model)[0].state_dict()
    shutil.rmtree(model.parent)
    assert "| 2 | 20 | 50.00 |" in study().markdown
    torch.testing.assert_close(checkpoint.load(model)[0].state_dict(), weights, atol=1e-2, rtol=0)


@pytest.mark.parametrize(("eyes", "last"), [([(40, 45), (70, 45)], 65), ([(36, 56), (76, 56)], 83)])
def test_a_face_is_cut_below_its_own_eyes(eyes, last):
    rows = np.arange(112, dtype=np.uint8)[:, None, None] + np.zeros((112, 3), np.uint8)
    seen = cut_at_eyes(rows, eyes, replace(TINY, crop=0.7))
    assert (seen.shape, seen[0].max(), seen[75].min(), seen.max()) == (rows.shape, 0, last, last)


def test_a_masked_photo_is_aligned_by_what_is_found_in_it(portrait, face):
    masked = mask_image(portrait, "surgical-blue", face=face)
    crop, _, found = frame_masked(portrait, "builtin", face, lambda *_: masked)
    assert found and np.array_equal(crop, align(masked, find_face(masked).five_points))
    assert not np.array_equal(crop, align(masked, face.five_points))
    _, kept, found = frame_masked(portrait, "builtin", face, lambda photo, _: photo * 0)
    assert not found and np.abs(kept.five_points - ARCFACE_POINTS).mean() < 3


def test_each_face_keeps_one_mask_unless_fresh_ones_are_asked_for(photos, tmp_path):
    settings = replace(QUICK, mask_probability=1, mirror=False)
    crops = cached_crops(photos, tmp_path, DataSettings(), 1)
    masked = cached_crops(photos, tmp_path, DataSettings(), 1, mask=RandomMask(1, seed=0))
    assert np.array_equal(masked.records[["photo", "person"]], crops.records[["photo", "person"]])
    assert not np.array_equal(masked.face(3).landmarks, crops.face(3).landmarks)

    def views(masked, protocol):
        pictures = Pictures(crops, masked, settings, protocol)
        return [pictures[3, epoch, view][0] for epoch, view in ((None, 0), (0, 0), (1, 0))]

    bare, first, second = views(masked, Protocol())
    for seen, source in (bare, crops), (first, masked), (second, masked):
        own = cut_at_eyes(source.pixels(3), source.face(3).five_points[:2], TINY)
        assert np.array_equal(seen, own)
    assert np.abs(masked.pixels(3)[85:100, 45:65] - bare[85:100, 45:65].astype(int)).mean() > 20
    for fixed in True, False:
        bare, first, second = views(None, Protocol(False, False, fixed))
        assert np.array_equal(bare, crops.pixels(3)) and not np.array_equal(bare, first)
        assert np.array_equal(first, second) == fixed


def test_pdsn_discards_the_features_that_masks_corrupt():
    torch.manual_seed(0)
    network = Network(replace(TINY, width=2, crop=None, flatten=True)).eval().requires_grad_(False)
    labels, head = torch.arange(2048) % 4, Head("cosface", 8, 4).requires_grad_(False)
    faces = torch.rand(4, 64, 4, 4) - 0.5
    head.linear.weight.copy_(network.embed(faces))
    clean = faces[labels] + 0.1 * torch.randn(2048, 64, 4, 4)
    masked = clean + 0.05 * torch.randn_like(clean)
    masked[:, :32, 2:] = torch.randn(2048, 32, 2, 4)  # a quarter of the elements
    kept = pdsn.discarding_mask(network, head, clean, masked, labels, 0)
    assert (~kept).sum() == 256 and (~kept[:32, 2:]).sum() > 200  # by chance, 64


def test_pdsn_holds_its_discarded_features_at_zero(people, tmp_path, monkeypatch):
    kept = torch.ones(128, 4, 4, dtype=torch.bool)
    kept[5:9, 3, :2] = False
    monkeypatch.setattr(pdsn, "discarding_mask", lambda *_: kept)
    monkeypatch.setattr(
        sweep, "variants", lambda t: [v for v in variants(t) if "co" in v.trunk.head]
    )
    monkeypatch.setattr(sweep, "write_report", lambda *_: "")
    settings = replace(QUICK, epochs=8, optimizer="adamw")
    asked = StudySettings(("comparison",))
    results = sweep.run_study(
        people, tmp_path, asked, settings, ALIGNED, device="cpu", jobs=1
    ).results
    assert [row["clean"] for v, row in results.items() if not v.masked] == [100, 100]
    network = checkpoint.load(tmp_path / "models/none-pdsn-uncut-clean/model.safetensors")[0]
    maps = torch.ones(1, 128, 4, 4, requires_grad=True)
    network.embed(maps).square().sum().backward()
    assert torch.equal(maps.grad[0] != 0, kept)


def test_table_3_judges_the_pairs_among_each_number_of_people():
    everyone = np.arange(600)
    pairs = np.r_[np.c_[everyone, everyone], np.c_[everyone, np.roll(everyone, 1)]]
    scores = np.r_[np.ones(600), np.zeros(600)]
    scores[::5][:120] = -1  # a fifth of the same-person pairs look least alike
    rows = by_people(scores, pairs, np.arange(1200) // 5 % 10, 0)
    assert [row["people"] for row in rows] == [300, 400, 500, 600]
    assert rows[-1] == {"people": 600, "pairs": 1200, "same": 50, "fitted": 90, "ten_fold": 90}
    half = {"people": 300, "pairs": 450, "same": 66.7, "fitted": 86.7, "ten_fold": 86.7}
    assert rows[0] == pytest.approx(half, rel=0.02)
    blind = by_people(np.zeros(1200), pairs[::-1], np.arange(1200) % 10, 0)[0]
    assert blind["fitted"] == blind["same"]  # no threshold parts equal scores
