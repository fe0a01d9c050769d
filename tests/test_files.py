"""The overwrite rule, and tables that are safe to open in a spreadsheet."""

import csv
import io

import pytest
from helpers import QUICK, encoded, head, statuses, write
from hypothesis import given
from hypothesis import strategies as st

from maskgen import MaskgenError, read_image
from maskgen.benchmark.datasets.points import read_points
from maskgen.files import check_output, format_table, path_cell, plain_cell
from maskgen.sheets import write_sheet


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif", ".gif"])
def test_a_command_knows_its_own_sheet_and_no_other(tmp_path, portrait, suffix):
    path = tmp_path / f"sheet{suffix}"
    write_sheet(path, portrait, "preview")
    check_output(path, "preview")
    assert read_image(path).shape == portrait.shape
    with pytest.raises(MaskgenError, match="--overwrite"):
        check_output(path, "cam")


def test_overwrite_admits_any_file_but_an_input(tmp_path):
    (path := tmp_path / "mine.txt").write_text("mine")
    check_output(path, "make-pairs", content=b"mine")
    check_output(path, "make-pairs", overwrite=True)
    with pytest.raises(MaskgenError, match=r"mine\.txt exists.*--overwrite"):
        check_output(path, "make-pairs", content=b"ours")
    with pytest.raises(MaskgenError, match="is an input"):
        check_output(path, "make-pairs", overwrite=True, inputs=[tmp_path / "absent", path])


def test_no_cell_starts_a_formula():
    row = [path_cell("=cmd()/1.jpg"), "@SUM(A1)", " +1", "-1+2", "-3.5", -2, '"q"', "a-b"]
    expected = b'./=cmd()/1.jpg\t\'@SUM(A1)\t\' +1\t\'-1+2\t-3.5\t-2\t"""q"""\ta-b\n'
    assert format_table([row]) == expected


@given(st.lists(st.text("='\"-+@ \t\n1a"), min_size=1))
def test_cells_read_back_as_they_were(row):
    (cells,) = csv.reader(io.StringIO(format_table([row]).decode()), "excel-tab")
    assert list(map(plain_cell, cells)) == row


def test_odd_names_stay_text_in_a_build_and_keep_their_points(cli, tmp_path, portrait):
    names = ["=cmd()/1.jpg", '"q"/1.jpg', "@a/1.jpg", "-b/1.jpg"]
    photos = write(tmp_path / "in", {n: encoded(head(portrait, i)) for i, n in enumerate(names)})
    table = [[*map(path_cell, names[i % 3 : i % 3 + 2]), i % 2] for i in range(20)]
    (photos / "pairs.txt").write_bytes(format_table(table))
    out = tmp_path / "out"
    assert cli("build-mlfw", photos, "-o", out, *QUICK).exit_code == 0
    for name in "pairs.txt", "protocol.tsv", "landmarks.tsv":
        lines = csv.reader((out / name).read_text().splitlines(), "excel-tab")
        assert not any(cell.startswith(tuple("=@+-")) for line in lines for cell in line)
    files = {path.name: path for path in out.glob("origin/*")}
    assert read_points(out / "landmarks.tsv", files).keys() == files.keys()


@pytest.mark.parametrize("options", [["--labels"], ["--variants", 2]])
def test_a_name_too_long_for_its_output_costs_one_row(cli, tmp_path, portrait, options):
    long = "l" * 250 + ".jpg"
    photos = write(tmp_path / "in", dict.fromkeys(["a.jpg", long], encoded(head(portrait))))
    assert cli("apply", photos, "-o", tmp_path / "out", *QUICK, *options).exit_code == 1
    assert statuses(tmp_path / "out") == {"a.jpg": "masked", long: "unreadable"}
