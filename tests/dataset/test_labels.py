"""Detection and segmentation sets, as outside readers see them."""

import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import yaml
from globox import Annotation
from helpers import QUICK, contents, encoded, head, rows, write
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from maskgen import MaskSettings, RandomMask, mask_image, read_image
from maskgen.faces.networks import Fit
from maskgen.settings import CLASSES

MIXED = ("--faces", "all", "--wear", "correct,below-nose,chin,none")


@pytest.fixture
def apply(cli, tmp_path, monkeypatch):
    """Write pictures into `in`, run on them, and return what is printed."""
    monkeypatch.chdir(tmp_path)

    def apply(pictures, *options, out="out"):
        formats = PIL.Image.registered_extensions()
        write(Path("in"), {n: encoded(p, formats[Path(n).suffix]) for n, p in pictures.items()})
        result = cli("apply", "in", "-o", out, *QUICK, *options)
        assert result.exit_code == 0, result.output
        return result.output

    return apply


@pytest.fixture(scope="module")
def group(portrait):
    return np.hstack([head(portrait)] * 3)


@pytest.fixture(scope="module")
def worn(portrait):
    return mask_image(head(portrait).copy(), settings=MaskSettings("surgical-blue"))


def label_map(row):
    return np.array(PIL.Image.open(Path("out", row["label"])))


def holds(bbox, x, y):
    return bbox[0] <= x <= bbox[0] + bbox[2] and bbox[1] <= y <= bbox[1] + bbox[3]


@pytest.mark.parametrize("look", ["paper", "natural"])
def test_each_face_has_its_own_class_and_a_box_around_it_and_its_mask(apply, group, look):
    apply({"a.png": group}, "--labels", "--look", look, "--variants", 8, *MIXED)
    coco, mixes = COCO("out/coco.json"), []
    for row, image in zip(rows(Path("out")), coco.imgs.values(), strict=True):
        changed = (read_image(Path("out", image["file_name"])) != group).any(axis=2)
        faces = coco.loadAnns(coco.getAnnIds(image["id"], iscrowd=False))
        assert len(faces) == 3
        mixes.append({coco.cats[face["category_id"]]["name"] for face in faces})
        for face in faces:
            left, top, width, height = face["bbox"]
            own = np.zeros_like(changed)
            own[:, (start := int(left) // 200 * 200) : start + 200] = True
            fabric = own & (label_map(row) > 127)
            assert 25 < top < 45 and width < 110 and top + height > 148  # hairline and chin
            assert fabric.any() == (coco.cats[face["category_id"]]["name"] != "no-mask")
            if fabric.any():
                y, x = fabric.nonzero()
                assert all(holds(face["bbox"], end(x), end(y)) for end in (min, max))
                assert changed[fabric].mean() > 0.99
                drawn = coco.annToMask(face) > 0
                assert (drawn & fabric).sum() / (drawn | fabric).sum() > 0.9
            else:
                assert not changed[own].any()
    assert set.union(*mixes) == set(CLASSES)
    assert any("no-mask" in mix and len(mix) > 1 for mix in mixes)


def test_the_map_of_changed_pixels_has_straps_and_shadow(apply, portrait):
    apply({"a.png": head(portrait)}, "--label-map", "changed", "--variants", 2)
    for row in rows(Path("out")):
        changed = (read_image(Path("out", row["output"])) != head(portrait)).any(axis=2)
        assert np.unique(marked := label_map(row)).tolist() == [0, 255]
        assert marked[changed].all() and changed[marked > 0].mean() > 0.95


@pytest.mark.parametrize("options", [(), ("--probability", 0), ("--wear", "none")])
def test_a_masked_face_is_left_alone_and_never_called_bare(apply, worn, options):
    assert "1 faces wear a mask already" in apply({"a.png": worn}, "--labels", *options)
    assert np.array_equal(read_image("out/a.png"), worn)
    assert rows(Path("out"))[0]["status"] == "unmasked"
    coco = COCO("out/coco.json")
    on_it = [a for a in coco.anns.values() if holds(a["bbox"], 105, 110)]
    assert [(a["category_id"], a["iscrowd"]) for a in on_it] == [(1, 1), (2, 1), (3, 1)]


def test_a_mask_on_the_chin_is_not_called_bare_either(apply, portrait):
    low = MaskSettings(wear="chin")
    pictures = {
        f"{n}.png": mask_image(head(portrait).copy(), seed=n, settings=low) for n in range(12)
    }
    apply(pictures, "--labels", "--wear", "none")
    assert len(COCO("out/coco.json").getAnnIds(iscrowd=False)) <= 1


def test_a_mask_is_noticed_on_a_face_that_was_stored_bare(apply, portrait, worn):
    apply({"a.png": head(portrait)}, out="bare")
    assert "wear a mask already" in apply({"a.png": worn}, "--landmarks", "bare")
    assert "Masked 1 of 1" in apply({}, "--landmarks", "bare", "--remask", out="twice")


def test_a_false_alarm_of_a_mask_leaves_no_face_bare(apply, portrait, monkeypatch):
    monkeypatch.setattr(Fit, "wears_mask", True)
    assert "Masked 1 of 1" in apply({"a.png": head(portrait)})
    assert (RandomMask(1, seed=0)(head(portrait)) != head(portrait)).any()


def test_finding_a_face_that_has_no_label_costs_a_detector_nothing(apply, portrait):
    scene = np.hstack([np.full((200, 200, 3), 128, np.uint8), head(portrait), head(portrait)])
    scene[50:74, 50:74] = cv2.resize(head(portrait), (24, 24), interpolation=cv2.INTER_AREA)
    apply({"a.png": scene}, "--labels")
    coco = COCO("out/coco.json")
    (main,) = coco.loadAnns(coco.getAnnIds(iscrowd=False))

    def precision(*boxes):
        found = [{"image_id": 1, "category_id": 1, "bbox": box, "score": 0.9} for box in boxes]
        scores = COCOeval(coco, coco.loadRes([*found, main | {"score": 0.5}]), "bbox")
        scores.evaluate(), scores.accumulate()
        return scores.eval["precision"][0, :, 0, 0, -1].mean()

    assert precision([57, 56, 11, 13], [458, 55, 92, 100]) == pytest.approx(1)
    assert precision([100, 100, 50, 60]) == pytest.approx(0.5)


def test_a_given_box_that_cannot_be_fitted_is_ignored(apply, portrait):
    Path("boxes.csv").write_text("a.png,58,55,150,155\na.png,10,180,15,186\n")
    apply({"a.png": head(portrait)}, "--labels", "--faces", "all", "--landmarks", "boxes.csv")
    assert [10, 180, 15, 186] in rows(Path("out"))[0]["ignore"]


def test_yolo_and_coco_say_the_same_and_keep_variants_together(apply, group):
    names = "a/0.jpg", "a/0.png", "a_0.jpg", "b/0.gif", "Dr. X/1.bmp"
    apply(dict.fromkeys(names, group), "--format", "yolo", "--variants", 2, *MIXED)
    data, sources = yaml.safe_load(Path("out/data.yaml").read_text()), []
    for split in "train", "val":
        coco, folder = COCO(f"out/coco-{split}.json"), Path("out", data[split])
        files = {Path("out", image["file_name"]) for image in coco.imgs.values()}
        assert files == set(folder.iterdir()) and {f.suffix for f in files} <= {".jpg", ".png"}
        sources.append(
            [r["source"] for r in rows(Path("out")) if Path("out", r["output"]) in files]
        )
        for image in coco.imgs.values():
            labels = Path("out/labels", split, Path(image["file_name"]).stem + ".txt")
            boxes = Annotation.from_yolo_v5(labels, image_size=(600, 200)).boxes
            faces = coco.loadAnns(coco.getAnnIds(image["id"], iscrowd=False))
            assert len(boxes) == 3
            for box, face in zip(boxes, faces, strict=True):
                assert data["names"][int(box.label)] == coco.cats[face["category_id"]]["name"]
                assert box.ltwh == pytest.approx(face["bbox"], abs=0.02)
    train, val = sources
    assert val and not set(train) & set(val) and sorted(train + val) == sorted(names * 2)
    assert len(list(Path("out/labels").glob("*/*.txt"))) == 10
    before = contents(Path("out"))
    assert "5 unchanged" in apply({}, "--format", "yolo", "--variants", 2, *MIXED)
    assert contents(Path("out")) == before


def test_yolo_paints_out_what_it_cannot_label(apply, portrait, worn):
    apply({"a.png": np.hstack([head(portrait), worn])}, "--format", "yolo", "--faces", "all")
    image = read_image("out/images/train/a.png")
    assert (image[70:150, 270:340] == 114).all()
    assert np.array_equal(image[60:85, 70:140], head(portrait)[60:85, 70:140])
    assert len(Path("out/labels/train/a.txt").read_text().splitlines()) == 1
    assert yaml.safe_load(Path("out/data.yaml").read_text())["val"] == "images/train"


@pytest.mark.parametrize(("share", "held"), [(0, 0), (0.001, 1), (0.9, 1)])
def test_two_photos_fill_both_splits(apply, portrait, share, held):
    apply(dict.fromkeys(["a.jpg", "b.jpg"], head(portrait)), "--labels", "--holdout", share)
    assert len(json.loads(Path("out/coco-val.json").read_text())["images"]) == held


def test_image_folder_sees_the_same_people_and_photos(apply, portrait):
    datasets = pytest.importorskip("torchvision.datasets")
    apply(dict.fromkeys(["ann/0.jpg", "ann/1.png", "zoe/0.jpg"], head(portrait)), "--labels")
    before, after = map(datasets.ImageFolder, ("in", "out"))
    assert (after.classes, after.targets) == (before.classes, before.targets)


def test_a_damaged_label_map_is_restored(apply, portrait):
    apply({"a.jpg": head(portrait)}, "--labels")
    before = contents(Path("out"))
    Path("out/a.jpg.apng").write_bytes(before["a.jpg.apng"][:100])
    apply({}, "--labels")
    assert contents(Path("out")) == before


def test_a_folder_gets_one_mask_and_one_split(apply, portrait):
    frames = {f"{clip}/{n}.jpg": head(portrait, n) for clip in "abcd" for n in range(3)}
    options = "--color", "random", "--wear", "correct,chin", "--probability", 0.8, "--variants", 2
    apply(frames, "--same-mask", "folder", "--labels", *options)
    masks = {}
    for row in rows(Path("out")):
        mask = map(row["faces"][0].get, ("template", "wear", "color", "fold_seed", "face_shift"))
        masks.setdefault((row["source"][0], row["variant"]), set()).add((row["split"], *mask))
    assert all(len(own) == 1 for own in masks.values())
    assert len(set.union(*masks.values())) > 4
