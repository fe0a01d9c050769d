"""A dataset run: its folder and its manifest."""

import json

import cv2
import numpy as np
import pytest
from helpers import QUICK, contents, encoded, head, rows, write

from maskgen import Face, Masker, MaskSettings, read_image
from maskgen.masking.choice import Draw


@pytest.fixture
def photos(tmp_path, portrait):
    return write(
        tmp_path / "in", {f"p{i % 2}/{i}.jpg": encoded(head(portrait, i)) for i in range(4)}
    )


@pytest.fixture
def apply(cli, photos, tmp_path):
    def apply(out, *options, code=0):
        result = cli("apply", photos, "-o", tmp_path / out, *QUICK, *options)
        assert result.exit_code == code, result.output
        return result.output

    return apply


def test_first_contact(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        result = cli("apply", "--templates", 31, "--alpha", 0.6, "--blur", 5)
        assert result.exit_code == 0
        assert "sample portrait" in result.output
    masked = tmp_path / "masked"
    assert len({row["faces"][0]["template"] for row in rows(masked)}) == 31
    assert len({(masked / row["output"]).read_bytes() for row in rows(masked)}) == 31
    assert read_image(masked / "contact_sheet.png").shape[1] > 1000


def test_a_row_holds_all_that_is_needed_to_redraw_its_image(cli, tmp_path, portrait):
    write(tmp_path / "in", {"a.png": encoded(head(portrait), "PNG")})
    options = ("--color", "random", "--wear", "correct,chin", "--variants", 3, "--seed", 7)
    cli("apply", tmp_path / "in/a.png", "-o", tmp_path / "out", *options)
    run = json.loads((tmp_path / "out/run.json").read_text())
    assert (run["format"], run["seed"], run["versions"]["opencv"]) == (1, 7, cv2.__version__)
    del run["settings"]["mask"]["artwork_crc32"]
    masker = Masker(MaskSettings(**run["settings"]["mask"]))
    assert [row["output"] for row in rows(tmp_path / "out")] == ["a_v1.png", "a_v2.png", "a_v3.png"]
    for row in rows(tmp_path / "out"):
        (entry,) = row["faces"]
        draw = Draw(**{name: entry[name] for name in Draw.__annotations__})
        redrawn = masker.draw(head(portrait), Face.from_dict(entry), draw)
        assert (redrawn == read_image(tmp_path / "out" / row["output"])).all()


def test_only_the_seed_and_the_path_decide_an_image(apply, photos, tmp_path):
    apply("a")
    apply("seeded", "--seed", 1)
    (photos / "p0/0.jpg").unlink()
    apply("b")
    a, b, seeded = ((tmp_path / out / "p1/3.jpg").read_bytes() for out in ("a", "b", "seeded"))
    assert a == b != seeded


def test_stored_landmarks_give_the_same_bytes_without_a_search(apply, tmp_path, monkeypatch):
    apply("a")
    monkeypatch.delattr("maskgen.dataset.job.search_in_steps")
    apply("b", "--landmarks", tmp_path / "a/manifest.jsonl")
    a, b = contents(tmp_path / "a"), contents(tmp_path / "b")
    assert a | {"run.json": b""} == b | {"run.json": b""}


def test_a_stored_miss_is_searched_again_only_by_another_search(apply, photos, portrait, tmp_path):
    write(photos, {"blank.jpg": encoded(portrait[400:, 400:])})
    apply("a")
    assert "afresh" not in apply("b", "--landmarks", tmp_path / "a")
    assert rows(tmp_path / "b") == rows(tmp_path / "a")
    assert "5 searched afresh" in apply("c", "--landmarks", tmp_path / "a", "--faces", "all")
    write(photos, {"blank.jpg": encoded(head(portrait))})
    assert "Masked 5 of 5" in apply("d", "--landmarks", tmp_path / "a")


def test_landmarks_of_another_picture_are_not_used(apply, photos, portrait, tmp_path):
    apply("a")
    write(photos, {"p0/0.jpg": encoded(portrait), "new.jpg": encoded(portrait)})
    assert "2 searched afresh" in apply("b", "--landmarks", tmp_path / "a")
    assert rows(tmp_path / "b")[1]["faces"][0]["box"][0] > 150


def test_landmarks_outlast_retouching_but_not_another_photo(apply, photos, portrait, tmp_path):
    apply("a")
    retouched = read_image(photos / "p0/0.jpg")
    retouched[115:140, 85:125] = 0
    write(photos, {"p0/0.jpg": encoded(retouched), "p0/2.jpg": encoded(head(portrait, 44))})
    assert "1 searched afresh" in apply("b", "--landmarks", tmp_path / "a")
    before, after = ([row["faces"] for row in rows(tmp_path / out)] for out in "ab")
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, False, True, True]


@pytest.mark.parametrize("change", [lambda p: p[:, ::-1], lambda p: p / 200, np.zeros_like])
def test_stored_points_that_are_no_face_stop_the_run_first(apply, tmp_path, face, change):
    entry = {"box": face.box, "landmarks": change(face.landmarks).tolist()}
    row = {"source": "p0/0.jpg", "faces": [entry], "other_faces": None}
    (tmp_path / "m.jsonl").write_text(json.dumps(row))
    assert "do not form a face" in apply("out", "--landmarks", tmp_path / "m.jsonl", code=1)
    assert not (tmp_path / "out").exists()


def test_an_input_that_lost_its_face_loses_its_output(apply, photos, portrait, tmp_path):
    apply("out", "--labels")
    write(photos, {"p0/0.jpg": encoded(portrait[300:, 300:])})
    for out in ("out", "fresh"):
        apply(out, "--labels")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}", "line 1"),
        ("[1", "line 1"),
        ('{"source": "z.jpg", "faces": []}', "no row for any"),
        ('{"source": "p0/0.jpg", "faces": [3]}', "p0/0.jpg"),
    ],
)
def test_a_wrong_manifest_is_refused(apply, tmp_path, text, cause):
    (tmp_path / "m.jsonl").write_text(text)
    assert cause in apply("out", "--landmarks", tmp_path / "m.jsonl", code=1)


def test_bystanders_are_mentioned_and_masked_on_request(cli, tmp_path, portrait):
    write(tmp_path / "in", {"a.jpg": encoded(np.hstack([head(portrait)] * 3))})
    assert "--faces all" in cli("apply", tmp_path / "in", "-o", tmp_path / "a", *QUICK).output
    reuse = ("--landmarks", tmp_path / "a")
    cli("apply", tmp_path / "in", "-o", tmp_path / "b", *QUICK, "--faces", "all", *reuse)
    (main,), everyone = (rows(tmp_path / out)[0]["faces"] for out in "ab")
    assert 200 < main["box"][0] < 300
    assert len(everyone) == 3
    assert everyone[0]["template"] == main["template"]


def test_outputs_inside_the_input_are_never_read(apply, photos):
    for out in ("in/one", "in/one", "in/two"):
        apply(out)
        assert len(rows(photos.parent / out)) == 4


@pytest.mark.parametrize("out", ["in", ".", "in/p0", "in/p0/0.jpg", "new.jpg"])
def test_a_folder_with_the_users_files_is_refused(apply, tmp_path, out):
    before = contents(tmp_path)
    assert "output" in apply(out, code=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("option", "value"), [("alpha", 0.2), ("seed", 4), ("templates", 3)])
def test_a_folder_with_other_settings_is_refused(apply, tmp_path, option, value):
    apply("out")
    before = contents(tmp_path)
    assert f"{option} was" in apply("out", f"--{option}", value, code=1)
    assert contents(tmp_path) == before


def test_two_inputs_with_one_name_are_both_kept(cli, photos, tmp_path, portrait):
    other = write(
        tmp_path / "other", {"p0/0.jpg": encoded(portrait), "p0/0~2.jpg": encoded(portrait[:400])}
    )
    assert cli("apply", photos, other, "-o", tmp_path / "out", *QUICK).exit_code == 0
    found = rows(tmp_path / "out")
    assert len({row["output"] for row in found}) == 6
    assert all(
        list(read_image(tmp_path / "out" / r["output"]).shape[1::-1]) == r["size"] for r in found
    )


def test_a_finished_folder_catches_up_with_its_input(apply, photos, tmp_path, portrait):
    write(photos, {"bad.jpg": b""})
    apply("out", code=1)
    (photos / "bad.jpg").unlink()
    (tmp_path / "out/p0/2.jpg").unlink()
    write(photos, {"new.jpg": encoded(portrait), "p1/1.jpg": encoded(head(portrait, 9))})
    assert "2 unchanged" in apply("out")
    apply("fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_a_finished_folder_never_loses_a_file_or_its_row(apply, photos, tmp_path, portrait):
    apply("out")
    write(photos, {"mine.jpg": encoded(portrait)})
    write(tmp_path / "out", {"mine.jpg": b"mine"})
    assert "in the way" in apply("out", code=1)
    (photos / "mine.jpg").unlink()
    (photos / "p0/0.jpg").unlink()
    assert "no longer among the inputs" in apply("out", code=1)


def test_nothing_to_do_is_a_failure(cli, tmp_path, portrait):
    write(tmp_path / "in", {"notes.txt": b""})
    result = cli("apply", tmp_path / "in", "-o", tmp_path / "out")
    assert (result.exit_code, "no photos" in result.output) == (1, True)
    assert not (tmp_path / "out").exists()
    write(tmp_path / "in", {"a.jpg": encoded(portrait[300:, 300:])})
    result = cli("apply", tmp_path / "in", "-o", tmp_path / "out")
    assert (result.exit_code, "1 with no face" in result.output) == (1, True)


@pytest.mark.parametrize(
    "options",
    [
        "--alpha 2",
        "--alpha nan",
        "--blur 4",
        "--templates 32",
        "--templates nope",
        "--variants 0",
        "--wear hat",
        "--wear chin=-1",
        "--color redd",
        "--color red,",
        "--holdout 1",
        "--probability 1.5",
        "--shard 5/4",
        "--shard 1",
        "--aligned --faces all",
        "--labels --format recordio",
    ],
)
def test_wrong_usage_exits_with_two_and_writes_nothing(apply, tmp_path, options):
    apply("out", *options.split(), code=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("grid", "lines"), [("templates", 1), ("settings", 3), ("jitter", 2), ("wear", 2)]
)
def test_preview_draws_different_tiles(cli, photos, tmp_path, grid, lines):
    sheet = tmp_path / "sheet.png"
    assert (
        cli("preview", photos / "p0/0.jpg", "-o", sheet, "--grid", grid, "--templates", 2).exit_code
        == 0
    )
    pixels = read_image(sheet)
    assert round(len(pixels) / 224) == lines
    for top in range(4, len(pixels) - 4, 224):
        assert (pixels[top : top + 190, 4:204] != pixels[top : top + 190, 208:408]).any()
