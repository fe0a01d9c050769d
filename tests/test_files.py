"""The overwrite rule, and tables that are safe to open in a spreadsheet."""

import csv
import io
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgen import MaskgenError, read_image
from maskgen.files import check_output, format_table, plain_cell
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
    row = [PurePosixPath("=cmd()/1.jpg"), "@SUM(A1)", " +1", "-1+2", "-3.5", -2, '"q"', "a-b"]
    expected = b'./=cmd()/1.jpg\t\'@SUM(A1)\t\' +1\t\'-1+2\t-3.5\t-2\t"""q"""\ta-b\n'
    assert format_table([row]) == expected


@given(st.lists(st.text("='\"-+@ \t\n1a"), min_size=1))
def test_cells_read_back_as_they_were(row):
    (cells,) = csv.reader(io.StringIO(format_table([row]).decode()), "excel-tab")
    assert list(map(plain_cell, cells)) == row
