"""Pair lists, finding their images, and `make-pairs`."""

import itertools
import sys
import unicodedata
from collections import Counter

import numpy as np
import pytest
from bench_helpers import pair_rows, write_list
from hypothesis import given
from hypothesis import strategies as st

from maskgen.benchmark.datasets.locate import find_images, find_pair_lists
from maskgen.benchmark.datasets.points import read_points
from maskgen.benchmark.pairs import Pair, assign_folds, format_pairs, read_pairs
from maskgen.benchmark.pairs.make import make_pairs
from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS

ROWS = pair_rows()
EXPECTED = [Pair(a, b, bool(same), index // 4) for index, (a, b, same) in enumerate(ROWS)]


def lines(form, end="\n"):
    return "".join(
        form.format(*row, ("False", "True")[row[2]], n, 1 - row[2]) + end
        for n, row in enumerate(ROWS)
    )


def read(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    return read_pairs(tmp_path / "list.txt")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    "text",
    [
        lines("{0}\t{1}\t{2}"),
        "\ufeff" + lines("{0}\t{1}\t{2}", "\r\n"),
        "\n\n" + lines("  {0}   {1} {2} ", "\n\n"),
        "img1,img2,label\n" + lines("{0},{1},{2}") + ",,\n",
        "My pairs\n# made by hand\nfirst;second;same\n" + lines("{0}; {1}; {3};"),
        lines('"{0}","{1}","{2}"'),
        lines("{2} {0} {1}"),
        lines("{0} {1} {2:e}"),
        ",a,b,is_same\n" + lines("{4},{0},{1},{2}.0"),
        "a,b,same_person,score\n" + lines("{0},{1},{2},1"),
        "name same_person\r\n" + lines("{0} {2}\r\n{1} {2}", "\r\n"),
        "img1,img2,is_different\n" + lines("{0},{1},{5}"),
        "# first second mismatch\n" + lines("{0}\t{1}\t{5}"),
        "a;b;notes;nonMatch\n" + lines("{0};{1};;{5}"),
        "name different\n" + lines("{0} {5}\n{1} {5}"),
        "a,b,same_mask,match_score,label\n" + lines("{0},{1},{5},1,{2}"),
        "\ta\tb\tmasked\tsame\tnotes\n" + lines("{4}\t{0}\t{1}\t{5}\t{2}\t"),
        "a,b,same,notes\n" + lines('{0},{1},{2},"two\nlines, one cell"'),
        '"a" "b" "same"\n' + lines('"{4}" "{0}" "{1}" {3}'),
        "# 0 means different\n" + lines("{0} {1} {2}"),
        "# image label: 1 = same\n" + lines("{0} {1} {2}"),
        "a,b,mismatch\n-,-,-\n" + lines("{0},{1},{5}"),
        "a;b;same or different\n" + lines("{0};{1};{2}"),
        "a;b;label (1=same, 0=different)\n" + lines("{0};{1};{2}"),
        "a;b;label (0=same, 1=different)\n" + lines("{0};{1};{5}"),
        "The pairs of my set\n" + lines("{0} {1} {2}"),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize("heading", ["fold", "masked", "same_mask"])
def test_a_third_column_that_is_named_otherwise_is_no_label(tmp_path, heading):
    with pytest.raises(MaskgenError, match=f"{heading} is no label"):
        read(tmp_path, f"a,b,{heading}\n" + lines("{0},{1},{2}"))


@pytest.mark.parametrize("gap", ["\t", " ", ",", ";"])
def test_names_may_hold_spaces_dots_and_any_script(tmp_path, gap):
    names = ["José 张伟.jpg", "Robert_Downey_Jr._0001.JPG"]
    assert read(tmp_path, gap.join([*names, "0"]))[0][:3] == (*names, False)


def test_lfw_rows_name_the_photos_and_the_header_gives_the_folds(tmp_path):
    pairs = read(tmp_path, "2\t1\nAnn\t1\t12\nAnn\t1\tBo\t3\nCy,2,3,\nCy 2 Di 1\n")
    assert pairs[:2] == [
        Pair("Ann/Ann_0001.jpg", "Ann/Ann_0012.jpg", True, 0),
        Pair("Ann/Ann_0001.jpg", "Bo/Bo_0003.jpg", False, 0),
    ]
    assert [pair[2:4] for pair in pairs[2:]] == [(True, 1), (False, 1)]


def test_a_calfw_tag_is_the_fold_of_a_positive(tmp_path):
    tags = [3, 1, 2, 0, 0, 0]
    pairs = read(tmp_path, "".join(f"a.jpg {tag}\nb.jpg {tag}\n" for tag in tags))
    assert [pair.fold for pair in pairs] == [2, 0, 1, 0, 1, 2]
    assert [pair.same for pair in pairs] == [tag > 0 for tag in tags]


def test_positives_first_still_gives_balanced_folds(tmp_path):
    path = write_list(tmp_path / "list.txt", sorted(ROWS, key=lambda row: -row[2]))
    assert sorted(read_pairs(path)) == sorted(EXPECTED)


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_each_fold_has_both_classes_whenever_there_are_ten_of_each(labels):
    same = np.array(labels + [True, False] * 10)
    assert len(set(zip(assign_folds(same), same, strict=True))) == 20


@pytest.mark.parametrize(
    "name", ["lfw/pairs.txt", "calfw/pairs_CALFW.txt", "cplfw/pairs_CPLFW.txt", "mlfw/pairs.txt"]
)
def test_the_real_lists_have_ten_folds_of_300_and_300(data, name):
    counts = Counter(pair[2:4] for pair in read_pairs(data / name))
    assert counts == {(same, fold): 300 for same in (False, True) for fold in range(10)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no pairs"),
        ("a.jpg b.jpg maybe\na.jpg b.jpg 1", "line 1: cannot read"),
        ("a.jpg b.jpg 1\na.jpg b.jpg 2", "line 2: cannot read"),
        ("Ann 1\nAnn 1 2", "line 1: cannot read"),
        ("a.jpg b.jpg 1 0", "line 1: cannot read"),
        ("a.jpg b.jpg 1\nc.jpg 1", "line 2: its layout differs"),
        ("a.jpg b.jpg 1\nTotal 1 1", "line 2: its layout differs"),
        ("a.jpg 1\nb.jpg 0", "line 2: the two lines"),
        ("a.jpg 1\nb.jpg 1\nc.jpg 0", "line 3: this image has no partner"),
        ("a,b,same,fold\na.jpg,b.jpg,,1", "line 2: column 'same' is blank"),
        ("a,b,same,fold\na.jpg,b.jpg,1,1\n,b.jpg,1,1", "line 3: column 'a' is blank"),
        ("a,b,same,fold\na.jpg,b.jpg,1", "line 2: column 'fold' is blank"),
        ("a,b,same,label\na.jpg,b.jpg,1,0", "'same' and 'label' disagree"),
        ("a,b,masked,score\na.jpg,b.jpg,1,0", "one named same or different"),
        ("a b x same y\na.jpg b.jpg 1 0 1\na.jpg b.jpg 0 1", "which cell is blank"),
        ('a,b,same,x\na.jpg,b.jpg,1,"open\na.jpg,b.jpg,0,', "as a table"),
        ("Ann,1,2\nAnn,1,,2", "line 2: cannot read"),
        ("10 300\nAnn 1 2", "promises 6000 pairs, but it holds 1"),
    ],
)
def test_a_doubtful_line_is_an_error_and_is_never_skipped(tmp_path, text, message):
    with pytest.raises(MaskgenError, match=message):
        read(tmp_path, text)


def test_a_lists_own_folds_and_scenarios_win_over_a_builds(tmp_path):
    built = [pair._replace(fold=9 - pair.fold, scenario="built") for pair in EXPECTED]
    assert read_pairs(write_list(tmp_path / "list.txt", ROWS), built) == built
    own = [p._replace(fold=n % 5, scenario="hat" * (n % 2)) for n, p in enumerate(EXPECTED)]
    rows = [("a", "b", "same", "Fold_ID", "scenario"), *own]
    assert read_pairs(write_list(tmp_path / "list.txt", rows), built) == own


def test_no_written_cell_starts_a_formula(tmp_path):
    pairs = [Pair("=cmd()/1.jpg", '"q"/1.jpg', True, 0, "@x")]
    text = format_pairs(pairs, ("fold", "scenario")).decode()
    assert text.endswith("""./=cmd()/1.jpg\t\"\"\"q\"\"/1.jpg"\t1\t1\t'@x\n""")
    assert read(tmp_path, text) == pairs


NAMES = st.text('ab é,;"#.1', min_size=1, max_size=6).map(lambda text: f"x{text}.jpg")


@given(st.lists(st.tuples(NAMES, NAMES, st.booleans()), min_size=1, max_size=5))
def test_a_written_list_reads_back(tmp_path_factory, rows):
    pairs = [Pair(*row, fold, "a/b") for fold, row in enumerate(rows)]
    text = format_pairs(pairs, ("fold", "scenario")).decode()
    assert read(tmp_path_factory.getbasetemp(), text) == pairs


@given(st.lists(st.sampled_from(["a.jpg", "1", "0", "7", "Ann", "fold", "same", *'\n\n\t ,;"#\0'])))
def test_any_text_gives_pairs_or_a_clear_error(tmp_path_factory, words):
    try:
        assert min(pair.fold for pair in read(tmp_path_factory.getbasetemp(), "".join(words))) >= 0
    except MaskgenError as error:
        assert "list.txt" in str(error)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("Ann/Ann_0001.jpg", "Ann_0001.jpg"),
        ("Ann/Ann_0001.jpg", "images/Ann_0001.jpg"),
        ("Ann_0001.jpg", "lfw/Ann/Ann_0001.jpg"),
        ("Ann\\1.jpg", "Ann/1.png"),
        ("/old/disk/Ann/1.jpg", "Ann/1.jpg"),
        ("./José.jpg", unicodedata.normalize("NFD", "José.jpg")),
    ],
)
def test_images_are_found_in_flat_and_nested_folders(tmp_path, name, file):
    assert find_images(touch(tmp_path, file, "Bo/1.jpg"), [name], True) == {name: tmp_path / file}


@pytest.mark.parametrize(
    ("names", "files", "message"),
    [
        (["Ann/1.jpg", "Bo/1.jpg", "Cy/1.jpg"], ["Bo/1.jpg"], "2 of the 3.*Ann/1.jpg, Cy/1.jpg"),
        (["1.jpg"], ["Ann/1.jpg", "Bo/1.jpg"], "could be any of"),
        (["Ann/1.jpg", "Bo/1.jpg"], ["1.jpg"], "both match"),
        (["../secret.jpg"], ["../secret.jpg", "a.jpg"], "lacks 1"),
    ],
)
def test_another_image_never_stands_in_for_a_missing_one(tmp_path, names, files, message):
    with pytest.raises(MaskgenError, match=message):
        find_images(touch(tmp_path / "in", *files), names, True)


@pytest.mark.parametrize("form", ["p{}/photos/1.jpg", "p{}/img/img1.jpg", "p{}/1.jpg"])
def test_the_work_of_a_lookup_is_linear(tmp_path, monkeypatch, form):
    def work(people):
        names, calls = list(map(form.format, range(people))), itertools.count()
        monkeypatch.setattr("maskgen.benchmark.datasets.locate.list_images", lambda _: names)
        sys.setprofile(lambda *_: next(calls))
        try:
            found = find_images(tmp_path, names, True)
        finally:
            sys.setprofile(None)
        assert found == {name: tmp_path / name for name in names}
        return next(calls)

    assert work(400) < 5 * work(100)


def test_two_lists_in_a_folder_need_a_choice(tmp_path):
    with pytest.raises(MaskgenError, match="several pair lists"):
        find_pair_lists(touch(tmp_path, "pairsDevTest.txt", "pairsDevTrain.txt"))


def test_points_are_read_by_name_and_another_layout_is_an_error(tmp_path):
    path, files = tmp_path / "points.csv", {"x": tmp_path / "Ann Lee/1.jpg"}

    def row(name, points):
        return ",".join([name, *map(str, points.ravel())]) + "\n"

    five = ARCFACE_POINTS + 70
    path.write_text("name,x1,y1\n" + row("Bo/1.jpg", five * 2) + row("Ann Lee/1.jpg", five))
    assert (read_points(path, files)["x"] == five).all()
    path.write_text(row("Bo/img/img1.jpg", five) + row("Cy/img/img1.jpg", five))
    assert not read_points(path, {"x": tmp_path / "Ann/img/img1.jpg"})
    for wrong in (five.T, five[:, ::-1], five[[1, 0, 2, 4, 3]]):
        path.write_text(row("Ann Lee/1.jpg", wrong))
        with pytest.raises(MaskgenError, match="do not form"):
            read_points(path, files)
    path.write_text("a.jpg 1 2 3\n")
    with pytest.raises(MaskgenError, match="line 1"):
        read_points(path, files)


@given(st.lists(st.integers(1, 7), min_size=10, max_size=30), st.integers(0, 3))
def test_made_pairs_are_balanced_distinct_and_share_no_person(tmp_path_factory, sizes, seed):
    photos = [f"p{n}/{i}.jpg" for n, size in enumerate(sizes + [2] * 10) for i in range(size)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("maskgen.benchmark.pairs.make.list_images", lambda _: photos)
        pairs = make_pairs(tmp_path_factory.getbasetemp(), seed=seed).pairs
    assert set(Counter(pair[2:4] for pair in pairs).values()) == {len(pairs) // 20}
    assert len({frozenset(pair[:2]) for pair in pairs}) == len(pairs)
    homes = {}
    for first, second, same, fold, _ in pairs:
        people = {name.split("/")[0] for name in (first, second)}
        assert first != second and same == (len(people) == 1)
        assert all(homes.setdefault(person, fold) == fold for person in people)
    assert read(tmp_path_factory.getbasetemp(), format_pairs(pairs).decode()) == pairs


def test_make_pairs_repeats_under_a_seed_and_keeps_another_list(tmp_path, cli):
    images = touch(tmp_path / "in", *(f"all/p{n}/{i}.jpg" for n in range(30) for i in range(4)))
    out = tmp_path / "pairs.txt"
    for _ in range(2):
        assert cli("make-pairs", images, "-o", out, "--count", 100).exit_code == 0
    assert "--overwrite" in cli("make-pairs", images, "-o", out, "--seed", 1).output
    assert len(read_pairs(out)) == 100
    assert "give 360 distinct" in cli("make-pairs", images, "-o", out, "--count", 380).output
    assert cli("make-pairs", images, "-o", out, "--count", 30).exit_code == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [(["a/1.jpg", "a/2.jpg", "b/1.jpg"], "2 people, who give 1"), (["1.jpg"], "one folder per")],
)
def test_make_pairs_says_why_the_photos_are_too_few(tmp_path, files, message):
    with pytest.raises(MaskgenError, match=message):
        make_pairs(touch(tmp_path, *files))


def test_make_pairs_asks_who_the_person_is(tmp_path, cli):
    names = [f"group{n % 20}/p{n}/{i}.jpg" for n in range(40) for i in (1, 2)]
    command = "make-pairs", touch(tmp_path / "in", *names), "-o", tmp_path / "pairs.txt"
    assert "--person folder" in cli(*command).output
    assert cli(*command, "--person", "folder").exit_code == 0
    assert all(p.same == (p.first[:-5] == p.second[:-5]) for p in read_pairs(command[-1]))


def test_made_pairs_keep_names_with_other_kinds_of_space(tmp_path, cli):
    names = [f"山田\u3000{person}/a\u202f{n}.jpg" for person in range(20) for n in (1, 2)]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).touch()
    assert cli("make-pairs", tmp_path / "in", "-o", tmp_path / "pairs.txt").exit_code == 0
    assert {name for pair in read_pairs(tmp_path / "pairs.txt") for name in pair[:2]} == set(names)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "pairs.txt").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(MaskgenError, match="larger than 1 GiB"):
        read_pairs(tmp_path / "pairs.txt")
