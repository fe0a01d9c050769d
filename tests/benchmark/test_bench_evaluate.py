"""`eval-pairs`, from the images to the JSON and the page."""

import json
import pickle
import re
import runpy
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from bench_helpers import (
    PORTRAIT_POINTS,
    aligned_portrait,
    lfw_style,
    pair_rows,
    run_without,
    tiny_embed,
    write_crops,
    write_list,
    write_onnx,
)  # fmt: skip

from maskgen import evaluate_pairs, mask_dataset
from maskgen.benchmark.settings import EvalSettings
from maskgen.errors import MaskgenError
from maskgen.faces.align import align
from maskgen.images import read_image, write_image
from maskgen.models.embedder import Embedder


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    return write_crops(tmp_path_factory.mktemp("crops"), noise=120)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_crops(tmp_path_factory.mktemp("clean"))


@pytest.fixture(scope="module")
def onnx_file(tmp_path_factory):
    return write_onnx(tmp_path_factory.mktemp("model") / "pixels.onnx")


def shown(dataset, **options):
    """Return every face that a model is given."""
    batches = []
    evaluate_pairs(dataset, lambda faces: batches.append(faces) or tiny_embed(faces), **options)
    return np.concatenate(batches)


def vectors_of(folder, embed=tiny_embed):
    return [embed(np.stack([read_image(folder / row[n]) for row in pair_rows()])) for n in (0, 1)]


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_scores_are_cosines_or_distances_whatever_the_batch_size(crops):
    a, b = vectors_of(crops)
    result = evaluate_pairs(crops, tiny_embed, settings=EvalSettings(batch_size=7))
    assert result.scores == pytest.approx(cosines(a, b), abs=1e-5)
    result = evaluate_pairs(crops, Embedder(tiny_embed, metric="euclidean"))
    assert result.scores == pytest.approx(-np.linalg.norm(a - b, axis=1), rel=1e-5)


def test_flip_adds_the_mirror_images_embedding(crops):
    both = vectors_of(crops, lambda faces: tiny_embed(faces) + tiny_embed(faces[:, :, ::-1]))
    result = evaluate_pairs(crops, tiny_embed, settings=EvalSettings(flip=True))
    assert result.scores == pytest.approx(cosines(*both), abs=1e-5)


def test_a_model_that_changes_its_input_or_reuses_its_output_is_scored_rightly(crops):
    memory = np.empty((64, 48), np.float32)

    def careless(faces):
        memory[: len(faces)] = tiny_embed(faces)
        faces[:] = 0
        return memory[: len(faces)]

    settings = EvalSettings(flip=True)
    scores = [evaluate_pairs(crops, f, settings=settings).scores for f in (careless, tiny_embed)]
    assert (scores[0] == scores[1]).all()


def test_crops_are_used_as_they_are_and_each_picture_is_embedded_once(tmp_path, crops):
    copy = shutil.copytree(crops, tmp_path / "copy")
    shutil.copy(copy / "Person_a_0001.jpg", copy / "Person_t_0002.jpg")
    faces = shown(copy)
    assert len(faces) == 39
    assert (faces[0] == read_image(copy / "Person_a_0001.jpg")).all()


def test_crop_hides_the_rows_from_the_proportion_down(crops):
    whole, cut = shown(crops), shown(crops, settings=EvalSettings(crop=0.3))
    assert (cut[:, :62] == whole[:, :62]).all()  # 51.6 + 0.3 × 35.2
    assert (cut[:, 62:] == 128).all()


def test_photos_are_aligned_by_stored_points_or_by_the_finder(tmp_path, portrait, face):
    for name, shift in (("a.jpg", 0), ("b.jpg", 20)):
        write_image(tmp_path / "in" / name, lfw_style(portrait, shift))
    pairs = write_list(tmp_path / "list.txt", [("a.jpg", "b.jpg", n % 2) for n in range(20)])
    five = face.five_points + np.array([-99, 10])
    rows = [(name, *(five + np.array([x, 0])).ravel()) for name, x in (("a.jpg", 0), ("b.jpg", 20))]
    points = write_list(tmp_path / "points.txt", rows)
    expected = align(portrait, face.five_points).astype(int)
    assert np.abs(shown(tmp_path / "in", pairs=pairs, landmarks=points) - expected).mean() < 3
    assert np.abs(shown(tmp_path / "in", pairs=pairs) - expected).mean() < 20
    assert evaluate_pairs(tmp_path / "in", tiny_embed, pairs).alignment == {"found": 2}
    mask_dataset(tmp_path / "in", tmp_path / "masked")
    assert evaluate_pairs(tmp_path / "masked", tiny_embed, pairs).alignment == {"landmarks": 2}


@pytest.mark.parametrize("side", [112, 250])
@pytest.mark.parametrize("packed", [False, True])
def test_whole_photos_are_aligned_whatever_their_size_or_container(
    tmp_path, portrait, side, packed
):
    for name, shift in (("a.jpg", 0), ("b.jpg", 9)):
        photo = cv2.resize(lfw_style(portrait, shift), (side, side), interpolation=cv2.INTER_AREA)
        write_image(tmp_path / name, photo)
    write_list(tmp_path / "pairs.txt", [("a.jpg", "b.jpg", n % 2) for n in range(20)])
    dataset = tmp_path / "set.bin" if packed else tmp_path
    images = [(tmp_path / name).read_bytes() for name in ("a.jpg", "b.jpg")]
    (tmp_path / "set.bin").write_bytes(pickle.dumps((images * 20, [True, False] * 10)))
    assert np.abs(shown(dataset) - aligned_portrait().astype(int)).mean() < 22
    with pytest.raises(MaskgenError, match=r"not ArcFace crops.*--whole"):
        shown(dataset, settings=EvalSettings(aligned=True))
    whole = shown(dataset, settings=EvalSettings(whole=True))[0].astype(int)
    assert np.abs(whole - cv2.resize(photo, (112, 112))).mean() < 40


@pytest.mark.parametrize("change", [lambda p: p * 4, lambda p: p / 2, lambda p: p + 70])
def test_points_that_lie_on_no_face_are_refused(tmp_path, portrait, face, change):
    write_image(tmp_path / "a.jpg", lfw_style(portrait))
    write_list(tmp_path / "pairs.txt", [("a.jpg", "a.jpg", n % 2) for n in range(20)])
    five = change(face.five_points + np.array([-99, 10]))
    with pytest.raises(MaskgenError, match=r"do not lie on a face in 1 of the 1 .*a\.jpg"):
        shown(tmp_path, landmarks=write_list(tmp_path / "p.tsv", [("a.jpg", *five.ravel())]))


def test_a_set_of_crops_and_thumbnails_keeps_only_its_crops(tmp_path, clean, portrait):
    copy = shutil.copytree(clean, tmp_path / "copy")
    for shift, path in enumerate(sorted(copy.glob("*2.jpg"))[:10]):
        write_image(path, cv2.resize(lfw_style(portrait, shift), (112, 112), interpolation=3))
    assert evaluate_pairs(copy, tiny_embed).alignment == {"aligned": 30, "found": 10}


def test_self_pairs_and_faceless_images_are_counted_and_listed(tmp_path, clean):
    copy = shutil.copytree(clean, tmp_path / "copy")
    shutil.copy(copy / "Person_a_0001.jpg", copy / "Person_a_0002.jpg")
    write_image(copy / "Person_c_0001.jpg", np.full((200, 200, 3), 90, np.uint8))
    result = evaluate_pairs(copy, tiny_embed)
    saved = result.to_dict()
    assert saved["self_pairs"] == [["Person_a_0001.jpg", "Person_a_0002.jpg"]]
    assert saved["cut_at_centre"] == ["Person_c_0001.jpg"]
    assert saved["alignment"] == {"aligned": 39, "centre": 1}
    assert "a file with itself: 1." in result.describe_images()


def test_a_face_that_is_not_found_is_cut_where_the_others_lie(tmp_path, portrait):
    tight = portrait[60:180, 165:275]
    ramp = np.broadcast_to(np.arange(240, dtype=np.uint8)[:, None, None], (240, 220, 3))
    for name, pixels in (("a.png", tight), ("b.png", tight[:, ::-1]), ("c.png", ramp)):
        write_image(tmp_path / name, pixels)
    write_list(tmp_path / "pairs.txt", [("a.png", "b.png", 1), ("a.png", "c.png", 0)] * 10)
    faces = shown(tmp_path, settings=EvalSettings(labels="keep"))
    expected = align(np.array(ramp), 2 * (PORTRAIT_POINTS - (165, 60)))
    assert faces[2][52, 56, 0] == pytest.approx(expected[52, 56, 0], abs=5)


def test_pictures_without_faces_are_scored_only_on_the_users_word(tmp_path):
    write_image(tmp_path / "a.jpg", np.full((112, 112, 3), 90, np.uint8))
    write_list(tmp_path / "pairs.txt", [("a.jpg", "a.jpg", n % 2) for n in range(20)])
    with pytest.raises(MaskgenError, match=r"no face was found.*--aligned"):
        shown(tmp_path)
    assert (
        shown(tmp_path, settings=EvalSettings(aligned=True)) == read_image(tmp_path / "a.jpg")
    ).all()


def test_reversed_labels_are_refused_until_the_user_decides(tmp_path, clean):
    pairs = write_list(tmp_path / "list.txt", [(a, b, 1 - same) for a, b, same in pair_rows()])
    with pytest.raises(MaskgenError, match=r"list\.txt look reversed.*--labels reverse"):
        evaluate_pairs(clean, tiny_embed, pairs)
    for labels, auc in (("reverse", 1), ("keep", 0)):
        settings = EvalSettings(labels=labels)
        assert evaluate_pairs(clean, tiny_embed, pairs, settings=settings).metrics.auc == auc


def test_a_model_may_be_given_as_its_file(clean, onnx_file):
    assert evaluate_pairs(clean, onnx_file).accuracy == 100


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda faces: tiny_embed(faces) * np.nan, r"NaN.*Person_a_0001\.jpg"),
        (lambda faces: tiny_embed(faces) * 0, "zero embedding"),
        (lambda faces: tiny_embed(faces)[1:], "one row for each face"),
        (lambda faces: tiny_embed(faces)[:, 0], "one row for each face"),
        (lambda faces: [None] * len(faces), "one row for each face"),
        (lambda faces: {"embeddings": tiny_embed(faces)}, "array of numbers"),
        ("model.h5", "unknown model"),
    ],
)
def test_bad_embeddings_give_no_number(crops, model, message):
    with pytest.raises(MaskgenError, match=message):
        evaluate_pairs(crops, model)


def test_bad_data_gives_no_number(tmp_path, crops):
    copy = shutil.copytree(crops, tmp_path / "copy")
    with pytest.raises(MaskgenError, match=r"few\.txt: fold 5 has no different-person"):
        evaluate_pairs(copy, tiny_embed, write_list(tmp_path / "few.txt", pair_rows()[:10]))
    (copy / "Person_b_0002.jpg").write_bytes(b"")
    with pytest.raises(MaskgenError, match=r"Person_b_0002\.jpg.*empty"):
        evaluate_pairs(copy, tiny_embed)
    (copy / "Person_b_0002.jpg").unlink()
    with pytest.raises(MaskgenError, match=r"lacks 1 of the 40.*Person_b_0002\.jpg"):
        evaluate_pairs(copy, tiny_embed)


def test_a_baseline_is_matched_pair_by_pair(tmp_path, crops):
    other = shutil.copytree(crops, tmp_path / "other")
    write_list(other / "pairs.txt", sorted(pair_rows(), key=lambda row: -row[2]))
    result = evaluate_pairs(crops, tiny_embed, baseline=other)
    assert result.accuracy < 100 and result.drop == {
        "drop": 0,
        "drop_interval": [0, 0],
        "drop_p": 1,
    }
    write_list(other / "pairs.txt", pair_rows()[4:] + pair_rows()[:4])
    with pytest.raises(MaskgenError, match="has other pairs"):
        evaluate_pairs(crops, tiny_embed, baseline=other)


def test_the_command_compares_models_without_torch_or_dlib(tmp_path, crops, clean, onnx_file):
    out = tmp_path / "results.json"
    models = ("--model", onnx_file, "--model", "reference", "--channels", "bgr")
    done = run_without(
        ["torch", "dlib"], "eval-pairs", crops, *models, "--baseline", clean, "--json", out
    )
    assert done.returncode == 0, done.stderr
    saved = json.loads(out.read_text())
    assert [model["model"] for model in saved["models"]] == ["pixels", "reference"]
    assert (saved["pairs"], len(saved["folds"]), saved["baseline"]["accuracy"]) == (40, 10, 100)
    assert saved["accuracy"] == pytest.approx(np.mean(saved["folds"]))
    assert saved["drop"] == pytest.approx(100 - saved["accuracy"])
    assert "pixels: 112×112 ArcFace alignment, BGR, (x - 127.5) / 127.5" in done.stdout
    assert re.search(rf"pixels +{saved['accuracy']:.2f} +{saved['std']:.2f}", done.stdout)


def test_an_output_never_replaces_an_input(crops, onnx_file, cli):
    for path in (crops / "pairs.txt", crops / "Person_a_0001.jpg", onnx_file):
        done = cli("eval-pairs", crops, "--model", onnx_file, "--json", path, "--overwrite")
        assert "is an input" in done.output


@pytest.mark.parametrize(
    ("command", "option", "name"),
    [
        ("eval-pairs", "--json", "a.json"),
        ("eval-pairs", "--report", "a.html"),
        ("export", "-o", "a.bin"),
    ],
)
def test_only_an_earlier_result_is_replaced(tmp_path, clean, onnx_file, cli, command, option, name):
    (out := tmp_path / name).write_text("mine")
    words = [command, clean, option, out, *["--model", onnx_file] * (command == "eval-pairs")]
    assert (cli(*words).exit_code, out.read_text()) == (2, "mine")
    assert [cli(*words, "--overwrite").exit_code, cli(*words).exit_code] == [0, 0]


@pytest.fixture
def page(tmp_path, crops, clean, onnx_file, cli):
    model = shutil.copy(onnx_file, tmp_path / "<script>x&y.onnx")
    report = tmp_path / "report.html"
    result = cli("eval-pairs", crops, "--model", model, "--baseline", clean, "--report", report)
    assert result.exit_code == 0
    return report


def test_the_page_is_self_contained_and_keeps_names_as_text(page):
    text = page.read_text(encoding="utf-8")
    assert "&lt;script&gt;x&amp;y" in text and "<script" not in text
    sources = re.findall(r'(?:src|href)="([^"]*)"', text)
    assert sources and all(source.startswith("data:image/jpeg") for source in sources)
    assert (text.count("<polyline"), text.count("<polygon")) == (6, 2)
    assert not re.search(r'points="[^"]*(nan|inf)', text)


def test_the_example_runs(clean, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/score_own_model.py"))
    example["main"](str(clean))
    assert float(re.search(r"whole face: ([\d.]+)%", capsys.readouterr().out)[1]) > 80


def test_published_mlfw_passes_untouched(data):
    settings = EvalSettings(labels="keep")
    result = evaluate_pairs(
        data / "mlfw", tiny_embed, data / "mlfw/pairs_1000.txt", settings=settings
    )
    assert result.alignment == {"aligned": 2000}
