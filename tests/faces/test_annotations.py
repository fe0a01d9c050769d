"""Users' own boxes and points, as `--landmarks` takes them."""

import json

import cv2
import numpy as np
import pytest
from face_helpers import error, placed
from hypothesis import given
from hypothesis import strategies as st

from maskgen import Face, MaskgenError, find_face
from maskgen.benchmark.datasets.points import read_points
from maskgen.containers.items import Item
from maskgen.faces import fit_given
from maskgen.faces.annotations import read_annotations
from maskgen.images import write_image
from maskgen.jobs.manifest import read_manifest
from maskgen.jobs.stored import StoredFaces
from maskgen.recognition import DataSettings
from maskgen.recognition.training.cache import cached_crops

BOX = [175, 60, 275, 180]
FIVE = [203.5, 101, 247, 103.5, 224.5, 126, 201.5, 139.5, 245, 142]
PARTS = "left_eye", "right_eye", "nose", "left_mouth", "right_mouth"
NAMED = [f"{part}_{axis}" for part in PARTS for axis in "xy"]


def line(*cells, mark="\t"):
    return mark.join(map(str, cells)) + "\n"


def manifest(**fields):
    return json.dumps({"source": "Ann/a b.png", "faces": [fields]})


def coco(*annotations, categories=("face",)):
    return json.dumps({
        "images": [{"id": 7, "file_name": "photos/Ann/a b.png"}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories)],
        "annotations": [{"image_id": 7, "category_id": 0} | each for each in annotations],
    })  # fmt: skip


def files(face):
    flat, deep = face.landmarks.ravel(), np.c_[face.landmarks, -face.depth]
    keypoints = np.c_[np.reshape(FIVE, (5, 2)), [2] * 5].ravel().tolist()
    return {
        "box.tsv": line("Ann/a b.png", *BOX),
        "scored.txt": line("a b.png", *BOX, 0.99, mark=" "),
        "sized.csv": "file,x,y,width,height\nAnn\\a b.png,175,60,100,120\n",
        "voc.csv": "filename,width,height,class,xmin,xmax,ymin,ymax\n"
        "a b.png,760,512,face,175,275,60,180",
        "five.csv": line("Ann/a b.png", *FIVE, mark=";").replace(".5", ",5"),
        "axes.csv": "image,x1,x2,x3,x4,x5,y1,y2,y3,y4,y5\n"
        + line("a b.png", *FIVE[::2], *FIVE[1::2], mark=","),
        "named.csv": line(*NAMED[::-1], "file", mark=",") + line(*FIVE[::-1], "a b.png", mark=","),
        "both.tsv": line("Ann/a b.png", *BOX, 0.9, *FIVE),
        "68.tsv": line("Ann/a b.png", *flat),
        "depth.tsv": line("Ann/a b.png", *deep.ravel()),
        "box.jsonl": manifest(box=[*BOX, 0.99]),
        "five.jsonl": manifest(box=BOX, landmarks=np.reshape(FIVE, (5, 2)).tolist()),
        "depth.jsonl": manifest(landmarks=deep.tolist()),
        "points.json": coco({"keypoints": keypoints}),
        "boxes.json": coco(
            {"bbox": ["175", "60", "100", "120"]},
            {"bbox": [300, 100, 200, 300], "category_id": 1},
            {"bbox": [300, 100, 200, 300], "iscrowd": 1},
            categories=("face", "person"),
        ),
    }


KINDS = list(files(Face((0, 0, 1, 1), np.ones((68, 2)), depth=np.ones(68))))


@pytest.fixture
def photos(portrait, face, tmp_path):
    """The portrait, beside a face that a search would take for the subject."""
    canvas = np.hstack([portrait, np.zeros((512, 248, 3), np.uint8)])
    canvas, other = placed(portrait, face, (760, 512), (390, 270), 1.2, canvas=canvas)
    assert error(find_face(canvas), other) < 0.12
    write_image(tmp_path / "photos/Ann/a b.png", canvas)
    return tmp_path / "photos"


@pytest.mark.parametrize("kind", KINDS)
def test_every_command_uses_the_annotated_face(cli, photos, face, tmp_path, kind):
    (path := tmp_path / kind).write_text(files(face)[kind])
    done = cli(
        "apply", photos, "-o", tmp_path / "out", "--landmarks", path, "--faces", "all", "-j", 1
    )
    (row,) = read_manifest(tmp_path / "out")
    assert (done.exit_code, row["status"], len(row["faces"])) == (0, "masked", 1)
    assert "rejected_faces" not in row
    fitted = Face.from_dict(row["faces"][0])
    assert error(fitted, face) < 0.06
    assert np.corrcoef(fitted.depth, face.depth)[0, 1] > 0.95

    five = read_points(path, {"a": photos / "Ann/a b.png"})["a"]
    assert np.abs(five - face.five_points).max() < 5
    crops = cached_crops(photos, tmp_path / "cache", DataSettings(landmarks=path), jobs=1)
    assert (crops.counts["aligned"], crops.counts["not_stored"]) == (1, 0)


TURNED = np.reshape(FIVE, (5, 2))[[1, 0, 2, 4, 3]]
SIZED, BODY = [175, 60, 100, 120], [20, 10, 350, 500]
WRITTEN = {
    "wider": "b.png\n0\n0 0 0 0 0 0 0 0 0 0 \na.png\n1\n175 60 100 120 0 0 0 0 0 0 \n",
    "retinaface": "# a.png\n" + line(*SIZED, *[-1.0] * 16, mark=" "),
    "no suffix": 'NAME_ID,X,Y,W,H\n"a",175,60,100,120',
    "centre": "file,x_center,y_center,width,height\na.png,225,120,100,120",
    "py-feat": "FaceRectX,FaceRectY,FaceRectWidth,FaceRectHeight,input\n175,60,100,120,a.png",
    "classes": "class,file,x,y,w,h\nperson,a.png,20,10,350,500\nface,a.png,175,60,100,120",
    "class last": "a.png,20,10,370,510,person\na.png,175,60,275,180,face\nb.png,,,,,",
    "misses": "file,x,y,w,h\nb.png,,,,\nc.png,nan,nan,nan,nan\na.png,175,60,100,120\nd.png,0,0,0,0",
    "own left": line("file", *"xywh", *NAMED) + line("a.png", *SIZED, *TURNED.ravel()),
    "whole body": coco({"bbox": BODY, "face_box": SIZED}, {"bbox": BODY, "face_box": [0] * 4}),
    "heads": coco({"bbox": SIZED}, {"bbox": BODY, "category_id": 1}, categories=("Heads", "man")),
    "roboflow": coco({"bbox": SIZED, "category_id": 1}, categories=("face", "woman")),
    "empty": coco({"bbox": SIZED}, {"bbox": [3, 3, 0, 9]}, {"bbox": []}),
}


@pytest.mark.parametrize("tool", WRITTEN)
def test_lists_are_read_as_other_tools_write_them(tmp_path, tool):
    (path := tmp_path / "faces").write_text(WRITTEN[tool].replace("a b.png", "a.png"))
    (given,) = StoredFaces(path).find(Item("Ann/a.png", b"")).given
    assert given.box.tolist() == BOX and len(read_annotations(path)) == 1
    assert given.points is None or given.points.ravel().tolist() == FIVE


def test_boxes_in_shares_of_the_image_are_refused(tmp_path):
    (path := tmp_path / "faces").write_text("a.png 0.3 0.1 0.5 0.4")
    with pytest.raises(MaskgenError, match="give them in pixels"):
        read_annotations(path)


def test_given_68_points_are_kept_and_a_box_may_hold_a_turned_face(portrait, face):
    points = face.landmarks + 2
    assert fit_given(portrait, {"landmarks": points}).landmarks == pytest.approx(points)
    matrix = cv2.getRotationMatrix2D((225, 125), 180, 1)
    turned = cv2.warpAffine(portrait, matrix, (512, 512))
    assert error(fit_given(turned, {"box": BOX}), face.transformed(matrix)) < 0.1


@pytest.mark.parametrize(
    "numbers", [[20, 300, 120, 420], np.add(FIVE, [0, 250] * 5), [9e3] * 2 + [1e4] * 2]
)
def test_an_annotation_that_is_on_no_face_gets_no_mask(cli, photos, tmp_path, numbers):
    (path := tmp_path / "faces.tsv").write_text(line("Ann/a b.png", *numbers))
    done = cli("apply", photos, "-o", tmp_path / "out", "--landmarks", path, "-j", 1)
    (row,) = read_manifest(tmp_path / "out")
    assert (done.exit_code, row["status"], row["rejected_faces"]) == (1, "no_face", 1)
    assert "no face lies there" in done.output


def test_a_name_that_fits_two_photos_is_refused(cli, photos, portrait, tmp_path):
    write_image(photos / "Bob/a b.png", portrait)
    (path := tmp_path / "faces.tsv").write_text(line("a b.png", *BOX))
    done = cli("apply", photos, "-o", tmp_path / "out", "--landmarks", path, "-j", 1)
    assert done.exit_code == 1
    assert "may be Ann/a b.png or Bob/a b.png" in done.output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no faces"),
        (line("a.png", 1, "n/a", 3, 4) + line("b.png", *BOX), "line 1: expected"),
        (line("a.png", 175, 60, 100, 120), "line 1: a box is left, top"),
        (line("a.png", *BOX) + line("b.png", 1, 2, 3), "line 2: expected"),
        (line("a.png", *np.reshape(FIVE, (5, 2))[:, ::-1].ravel()), "do not form a face"),
        (line("a.png", *np.divide(FIVE, 512)), "in pixels"),
        (line("a.png", 1, 2, "nan", 4), "finite"),
        ('{"images": []}', "nor a COCO file"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, message):
    (path := tmp_path / "faces.txt").write_text(text)
    with pytest.raises(MaskgenError, match=message):
        read_annotations(path)


@given(text=st.text('0123456789,;\t\n ."#axy{}[]:e-', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.txt").write_text(text)
    try:
        assert all(a.frames() for given in read_annotations(path).values() for a in given)
    except MaskgenError as refusal:
        assert "any.txt" in str(refusal)


def test_a_box_about_the_whole_body_gives_the_face_or_nothing(portrait, face):
    found = fit_given(portrait, {"box": [20, 10, 370, 512]})
    assert found is None or error(found, face) < 0.1
