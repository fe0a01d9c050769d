"""The audit's options, from a build's files to the terminal, the JSON and the page."""

import csv
import json
import shutil
from itertools import combinations

import numpy as np
import pytest
from bench_helpers import (
    PEOPLE,
    lfw_style,
    pair_rows,
    tiny_embed,
    write_crops,
    write_list,
    write_onnx,
)
from helpers import rows

from maskgen import (
    BuildSettings,
    EvalSettings,
    MaskgenError,
    MaskSettings,
    build_mlfw,
    evaluate_pairs,
)
from maskgen.benchmark.audit.catalogue import catalogue
from maskgen.benchmark.datasets.open import Benchmark
from maskgen.benchmark.pairs import Pair
from maskgen.images import write_image

MANY = [row for row in pair_rows() if row[2]] + [
    (f"{a}_0001.jpg", f"{b}_0002.jpg", 0) for a, b in combinations(PEOPLE, 2)
]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """A hard set and its baseline, with 190 different-person pairs, and two models."""
    root = tmp_path_factory.mktemp("sets")
    for name, noise in (("hard", 120), ("clean", 0)):
        table = [("a", "b", "same", "Pose", "gap")]
        table += [(*row, ("front", "=side")[n % 2], n) for n, row in enumerate(MANY)]
        write_list(write_crops(root / name, noise=noise) / "pairs.txt", table)
    write_onnx(root / "a.onnx")
    write_onnx(root / "b.onnx", before=[("Mul", np.arange(112) < 30)])
    return root


def audit(folder, baseline=None, **settings):
    return evaluate_pairs(folder, tiny_embed, settings=EvalSettings(**settings), baseline=baseline)


def test_the_threshold_comes_from_the_baseline(sets):
    result = audit(sets / "hard", sets / "clean", by="pose")
    bar = np.sort(result.baseline.scores[20:])[-2]
    (row,) = result.at_clean_threshold
    assert (row["target_fmr"], row["clean_fmr"]) == pytest.approx((1, 100 / 190))
    assert row["fmr"] == pytest.approx(100 * np.mean(result.scores[20:] > bar))
    assert row["fnmr"] == pytest.approx(100 * np.mean(result.scores[:20] <= bar))
    side = result.by["pose"]["=side"]
    assert side["accuracy"] == pytest.approx(100 * result.metrics.correct[1::2].mean())
    assert side["at_clean_threshold"][0]["fnmr"] == pytest.approx(
        100 * np.mean(result.scores[1:20:2] <= bar)
    )


def test_too_few_negatives_give_a_message_and_no_rate(sets, tmp_path, cli):
    pairs, out = write_list(tmp_path / "few.txt", pair_rows()), tmp_path / "a.json"
    options = "--pairs", pairs, "--baseline", sets / "clean", "--model", sets / "a.onnx"
    done = cli("eval-pairs", sets / "hard", *options, "--json", out, "--identify")
    assert "of 1% needs 100" in done.output and "too few for the open set" in done.output
    assert json.loads(out.read_text())["at_clean_threshold"] == []


def test_many_numbers_are_cut_at_their_quartiles(sets):
    groups = audit(sets / "hard", by="gap").by["gap"]
    assert list(groups) == ["0 to 52", "53 to 104", "105 to 156", "157 to 209"]


@pytest.mark.parametrize("form", ["{},{}", "{};{}", '"{}"\t"{}"', "{1},{0}"])
def test_a_table_of_people_groups_the_pairs(sets, tmp_path, form):
    lines = [
        ("person", "team"),
        *((p.replace("_", " "), "xy"[n >= 5] if n != 3 else "X") for n, p in enumerate(PEOPLE)),
    ]
    (table := tmp_path / "t.csv").write_text("\n".join(form.format(*line) for line in lines))
    groups = audit(sets / "hard", by=table).by["team"]
    assert {name: g["pairs"] for name, g in groups.items()} == {"x": 15, "y": 120, "(mixed)": 75}
    table.write_text("\n".join(form.format(*line) for line in lines[:-1]))
    with pytest.raises(MaskgenError, match="no group for 1 of the 20 people: Person_t"):
        audit(sets / "hard", by=table)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "age"}, "no such field.*Pose, fold, gap"),
        ({"identify": True}, "--baseline"),
        ({"person": "Person"}, "--person Person does not fit"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_the_model_runs(sets, settings, message):
    with pytest.raises(MaskgenError, match=message):
        evaluate_pairs(sets / "hard", pytest.fail, settings=EvalSettings(**settings))


@pytest.mark.parametrize(
    ("path", "person"),
    [
        ("Data/{0}/view{1}/01.jpg", "Data/Ann"), ("asia/{0}/{1}.jpg", "asia/Ann"),
        ("side{1}/{0}/1.jpg", "Ann"), ("aligned/{0}_000{1}_0000.jpg", "Ann"),
        ("{2}_{0}_3{1}_f.jpg", "Ann"), ("{0}-{1}.jpg", "Ann"), ("{2}.jpg", None),
    ],
)  # fmt: skip
def test_the_people_follow_from_the_rule_that_fits_the_labels(tmp_path, path, person):
    names = [path.format(who, n % 2, n) for n, who in enumerate(["Ann", "Ann", "Bo", "Bo"])]
    pairs = [
        Pair(names[a], names[b], b - a == 1, a % 3 > 0) for a, b in [(0, 1), (2, 3), (0, 2), (1, 3)]
    ]
    images = catalogue(Benchmark(tmp_path, [], pairs, {n: tmp_path / n for n in names}), None)
    assert images.person.tolist() == [0, 0, 1, 1]
    assert (images.names and images.names[0]) == person
    if person is None:
        with pytest.raises(MaskgenError, match="--person"):
            images.need_names("--all-pairs")


def test_all_pairs_needs_no_list(sets, tmp_path):
    for file in (sets / "hard").glob("*.jpg"):
        (tmp_path / file.name[:8]).mkdir(exist_ok=True)
        shutil.copy(file, tmp_path / file.name[:8])
    found = audit(tmp_path, all_pairs=True).all_pairs
    assert (found["genuine"], found["impostor"]) == (20, 760)


def test_a_build_is_audited_by_its_manifest(tmp_path, portrait):
    for n, name in enumerate(f"{person}_000{i}.jpg" for person in PEOPLE for i in (1, 2)):
        write_image(tmp_path / "in" / name, lfw_style(portrait, n % 9) // 2 + 3 * n)
    write_list(tmp_path / "in/pairs.txt", pair_rows())
    masks = MaskSettings("surgical-blue,surgical-pink,cloth-black", look="paper")
    build_mlfw(tmp_path / "in", tmp_path / "out", settings=BuildSettings("probe", masks), jobs=1)
    by = "template", "shape", "colour", "wear", "coverage", "face_shift"
    result = audit(tmp_path / "out", by=by, all_pairs=True, identify=True)
    worn = {row["output"][7:]: row["faces"][0].get("template") for row in rows(tmp_path / "out")}
    for field, value, word in [
        ("template", "cloth-black", "cloth"),
        ("shape", "surgical", "surgical"),
        ("colour", "pink", "pink"),
    ]:
        members = [n for n, pair in enumerate(result.pairs) if word in worn[pair.second]]
        assert result.groups[field][value].tolist() == members
    assert result.by["wear"]["correct"]["pairs"] == 40 and len(result.by["face_shift"]) == 4
    assert result.identification["gallery"] == 20
    parts = result.all_pairs["scenarios"].values()
    assert sum(part["impostor"] for part in parts) == result.all_pairs["impostor"]


def test_the_command_writes_what_it_measured(sets, tmp_path, cli):
    files = {n: tmp_path / n for n in ("json", "report", "scores", "embeddings")}
    words = ["eval-pairs", sets / "hard", "--baseline", sets / "clean", "--all-pairs", "--identify"]
    words += ["--by", "pose", "--model", sets / "a.onnx", "--model", sets / "b.onnx"]
    words += [word for name, file in files.items() for word in (f"--{name}", file)]
    done = cli(*words)
    first, second = json.loads(files["json"].read_text())["models"]
    assert second["difference"] == pytest.approx(second["accuracy"] - first["accuracy"])
    assert (first["people"], first["all_pairs"]["impostor"]) == (20, 760)
    assert first["baseline"]["identification"]["rank_1"] == 100
    page = files["report"].read_text(encoding="utf-8")
    for title in (
        "Difference from a",
        "At the clean threshold",
        "By pose",
        "All pairs",
        "Identification",
    ):
        assert title in done.stdout and f"<h2>{title}</h2>" in page
    assert f"<b>{first['at_clean_threshold'][0]['fnmr']:.2f}%</b>" in page

    with files["scores"].open() as file:
        table = list(csv.DictReader(file))
    assert list(table[0]) == ["first", "second", "same", "fold", "score_a", "score_b"]
    assert [(row["first"], row["second"], int(row["same"])) for row in table] == MANY
    with np.load(files["embeddings"]) as saved:
        vectors = dict(zip(saved["names"], saved["embeddings_b"], strict=True))
    cosines = [vectors[row["first"]] @ vectors[row["second"]] for row in table]
    assert [float(row["score_b"]) for row in table] == pytest.approx(cosines, abs=1e-4)

    assert cli(*words).exit_code == 0
    files["scores"].write_text("first,second,same,fold,score\nmine.jpg,b.jpg,1,1,0.5\n")
    assert "--overwrite" in cli(*words).output
