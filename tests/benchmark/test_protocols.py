"""Published protocols, in the layouts in which they are downloaded."""

import json
from collections import Counter

import numpy as np
import pytest
from bench_helpers import PEOPLE, pair_rows, tiny_embed, write_crops, write_list, write_onnx
from helpers import write

from maskgen import MaskgenError, evaluate_pairs
from maskgen.benchmark.pairs import Pair, read_lists, read_pairs
from maskgen.benchmark.pairs.pair import PackedPairs
from maskgen.benchmark.protocol import Plan
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.faces.annotations import read_annotations

ROWS = [(a[:-9], int(a[-5]), b[:-9], int(b[-5]), same) for a, b, same in pair_rows()]


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    return write_crops(tmp_path_factory.mktemp("crops"), noise=120)


def lay_out(crops, folder, place):
    photos = [(p, n) for p in PEOPLE for n in (1, 2)]
    return write(folder, {place(p, n): (crops / f"{p}_000{n}.jpg").read_bytes() for p, n in photos})


def assert_same_result(crops, folder, pairs=None):
    ours, plain = evaluate_pairs(folder, tiny_embed, pairs), evaluate_pairs(crops, tiny_embed)
    rows = [
        sorted((p.fold, p.same, s) for p, s in zip(r.pairs, r.scores, strict=True))
        for r in (ours, plain)
    ]
    assert rows[0] == rows[1]


def test_cfp_is_read_by_index_and_its_protocol_is_chosen(tmp_path, crops):
    lay_out(crops, tmp_path, lambda p, n: f"Data/Images/{p}/{('frontal', 'profile')[n - 1]}/01.jpg")
    images = [
        f"../Data/Images/{p}/{view}/01.jpg" for p in PEOPLE for view in ("frontal", "profile")
    ]
    files = {
        f"Pair_list_{letter}.txt": "".join(f"{n} {name}\r\n" for n, name in enumerate(names, 1))
        for letter, names in (("F", images), ("P", images[::-1]))
    }
    for row, (a, i, b, j, same) in enumerate(ROWS):
        name = f"Split/FP/{row // 4 + 1:02}/{'same' if same else 'diff'}.txt"
        line = f"{2 * PEOPLE.index(a) + i},{41 - 2 * PEOPLE.index(b) - j}\n"
        files[name] = files.get(name, "") + line
    protocol = write(tmp_path / "Protocol", {name: text.encode() for name, text in files.items()})
    assert_same_result(crops, tmp_path)
    (protocol / "Split/FF").mkdir()
    with pytest.raises(MaskgenError, match=r"several pair lists.*FF.*FP"):
        evaluate_pairs(tmp_path, tiny_embed)
    assert_same_result(crops, tmp_path, protocol / "Split/FP")
    (protocol / "Split/FP/03/same.txt").write_text("1,1\n2,41\n")
    with pytest.raises(MaskgenError, match=r"same\.txt, line 2: .*Pair_list_P\.txt has no such"):
        read_pairs(protocol / "Split/FP")
    (protocol / "Split/FP/03/same.txt").write_text("")
    with pytest.raises(MaskgenError, match=r"same\.txt is empty"):
        read_pairs(protocol / "Split/FP")


def test_sllfw_has_two_lines_for_a_pair(tmp_path, crops):
    lay_out(crops, tmp_path, lambda p, n: f"{p}/{p}_000{n}.jpg")
    lines = [(f"{name[:-9]}/{name}",) for row in pair_rows() for name in row[:2]]
    write_list(tmp_path / "pair_SLLFW.txt", lines)
    assert_same_result(crops, tmp_path)
    with pytest.raises(MaskgenError, match="line 79: this image has no partner"):
        read_pairs(write_list(tmp_path / "odd.txt", lines[:-1]))
    with pytest.raises(MaskgenError, match=r"line 1: .*PERSON/IMAGE"):
        read_pairs(write_list(tmp_path / "flat.txt", [("a.jpg",), ("b.jpg",)]))


@pytest.mark.parametrize("name", [str, PEOPLE.index])
@pytest.mark.parametrize("delimiter", " \t,")
def test_rof_names_people_and_files(tmp_path, crops, name, delimiter):
    lay_out(crops, tmp_path, lambda p, n: f"masked/{name(p)}/{n}.jpg")
    rows = [[name(a), f"{i}.jpg", *[name(b)] * (not same), f"{j}.jpg"] for a, i, b, j, same in ROWS]
    (tmp_path / "pairs.txt").write_text("\n".join(delimiter.join(map(str, row)) for row in rows))
    assert_same_result(crops, tmp_path)


def test_rofs_combined_lists_reach_into_its_folder_of_masks(tmp_path, crops):
    lay_out(
        crops,
        tmp_path,
        lambda p, n: (f"neutral/{p}/1.jpg", f"masked/{p}_wearing_mask/1.jpg")[n - 1],
    )
    file = {1: "1.jpg", 2: "masked_1.jpg"}
    rows = [[a, file[i], *[b] * (not same), file[j]] for a, i, b, j, same in ROWS]
    write_list(tmp_path / "Combine_pairs.txt", rows)
    assert_same_result(crops, tmp_path)
    assert evaluate_pairs(tmp_path, tiny_embed).to_dict()["people"] == 20


def test_kaggles_two_files_are_one_list(tmp_path, crops, cli):
    folder = lay_out(crops, tmp_path / "set", lambda p, n: f"lfw/lfw/{p}/{p}_000{n}.jpg")
    same, other = folder / "matchpairsDevTest.csv", folder / "mismatchpairsDevTest.csv"
    same.write_text(
        "name,imagenum1,imagenum2\n" + "".join(f"{a},{i},{j}\n" for a, i, _, j, s in ROWS if s)
    )
    other.write_text(
        "name,imagenum1,name,imagenum2\n"
        + "".join(f"{a},{i},{b},{j}\n" for a, i, b, j, s in ROWS if not s)
    )
    for pairs in (None, other, [same, other]):
        assert_same_result(crops, folder, pairs)
    lists = [
        word
        for n, f in enumerate((same, other))
        for word in ("--pairs", f.rename(tmp_path / f"{n}.csv"))
    ]
    out = tmp_path / "a.json"
    cli("eval-pairs", folder, *lists, "--model", write_onnx(tmp_path / "m.onnx"), "--json", out)
    assert json.loads(out.read_text())["pairs"] == 40


def test_joined_tables_keep_their_columns(tmp_path):
    a = write_list(tmp_path / "a.tsv", [("a", "b", "same", "pose"), ("1.jpg", "2.jpg", 1, "side")])
    b = write_list(tmp_path / "b.tsv", [("a", "b", "same", "age"), ("1.jpg", "3.jpg", 0, "old")])
    columns = read_lists([a, b]).columns
    assert (columns["pose"], columns["age"]) == (["side", ""], ["", "old"])


@pytest.mark.parametrize("row", ["a.jpg {} 0.998", "a.jpg 7 {}", "a.jpg 53 {}", "a.jpg\tAnn\t{}"])
@pytest.mark.parametrize("squeeze", [1, 0.2])
def test_five_points_may_have_an_extra_column(tmp_path, row, squeeze):
    five = (ARCFACE_POINTS * (squeeze, 1) + (40, 10)).round(1)
    (path := tmp_path / "points.txt").write_text(row.format(" ".join(map(str, five.ravel()))))
    assert (read_annotations(path)["a.jpg"][0].five_points == five).all()


def test_facex_zoos_106_points_give_five(tmp_path):
    points = np.full((106, 2), 7)
    points[[104, 105, 54, 84, 90]] = five = ARCFACE_POINTS.round()
    (path := tmp_path / "info.txt").write_text(
        f"A/a.jpg 1,2,99,98 {','.join(map(str, points.ravel()))}\n"
    )
    face = read_annotations(path)["A/a.jpg"][0]
    assert (face.five_points == five).all() and face.box.tolist() == [1, 2, 99, 98]


def test_agedbs_names_tell_its_people(tmp_path, cli):
    write(tmp_path / "in", {f"{n}_Person{n // 2}_{20 + n}_f.jpg": b"" for n in range(40)})
    assert cli("make-pairs", tmp_path / "in", "-o", tmp_path / "p.txt").exit_code == 0
    pairs = read_pairs(tmp_path / "p.txt")
    assert len(pairs) == 40
    assert all(p.same == (p.first.split("_")[1] == p.second.split("_")[1]) for p in pairs)
    with pytest.raises(MaskgenError, match=r"agedb_30\.bin"):
        read_pairs(tmp_path / "protocol.mat")


def test_few_people_give_folds_that_share_them(tmp_path, cli):
    write(tmp_path / "in", {f"p{n}/{i}.jpg": b"" for n in range(5) for i in range(8)})
    assert "share people" in cli("make-pairs", tmp_path / "in", "-o", tmp_path / "p.txt").output
    pairs = read_pairs(tmp_path / "p.txt")
    assert len({frozenset(pair[:2]) for pair in pairs}) == 280
    assert set(Counter(pair[2:4] for pair in pairs).values()) == {14}
    assert all(p.same == (p.first[:2] == p.second[:2]) for p in pairs)


@pytest.mark.parametrize(("protocol", "worn"), [("probe", [False, True]), ("both", [True, True])])
def test_nists_protocols_mask_the_same_sides_of_every_pair(protocol, worn):
    pairs = [Pair(*row, n // 4) for n, row in enumerate(pair_rows())]
    renamed = Plan(PackedPairs(pairs), ["a", "b"], protocol, np.random.default_rng(0))
    images = map(renamed.image, range(80))
    assert [image.template is not None for image in images] == worn * 40
    assert len({pair.scenario for pair in renamed}) == 2 * sum(worn)
