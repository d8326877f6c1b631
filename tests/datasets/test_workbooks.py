import string
import zipfile
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from sktext import load_corpus
from sktext.datasets.writing import write_table

PAIRS = [["warm cup", "hot"], ["tea", "hot"], ["ice cubes", "cold"]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


def fill(sheet, rows=(["text", "label"], *PAIRS)):
    for number, row in enumerate(rows):
        sheet.write_row(number, 0, row)
    return sheet


@contextmanager
def data_sheet(path, *rows):
    with xlsxwriter.Workbook(path) as book:
        yield fill(book.add_worksheet(), *rows)


def read(path, **options):
    return load_corpus(path, **options).to_numpy().tolist()


def test_a_merged_label_is_that_of_each_of_its_rows(path):
    with data_sheet(path) as sheet:
        sheet.merge_range("B2:B3", "hot")
    assert read(path) == PAIRS


def test_a_row_that_is_merged_down_whole_is_one_row(path):
    with data_sheet(path, [[], [], [], [], *PAIRS[1:]]) as sheet:
        sheet.merge_range("A1:A2", "text")
        sheet.merge_range("B1:B2", "label")
        sheet.merge_range("A3:A4", "warm cup")
        sheet.merge_range("B3:B4", "hot")
    assert read(path) == PAIRS


@pytest.mark.parametrize("notes", [[["Notes"], ["From the shop"]], [["By", "Sales"], ["On", "1"]]])
def test_hidden_sheets_and_pages_of_notes_are_passed_over(notes, path):
    with xlsxwriter.Workbook(path) as book:
        fill(book.add_worksheet("notes"), notes)
        fill(book.add_worksheet("data"))
        fill(book.add_worksheet("old"), [["text", "label"], ["x", "y"]]).hide()
    assert read(path) == PAIRS
    assert read(path, labelled=False) == [pair[:1] for pair in PAIRS]
    assert load_corpus(path).attrs["columns"].endswith("sheet: 'data'")
    assert read(path, sheet="old") == [["x", "y"]]
    with pytest.raises(ValueError, match="`sheet=`"):
        read(path, sheet="absent")


def test_a_long_sheet_is_no_page_of_notes(path):
    with xlsxwriter.Workbook(path) as book:
        fill(book.add_worksheet("May"), [["id", "remarks"], *enumerate(["warm cup"] * 60)])
        fill(book.add_worksheet("notes"), [["field", "comment"], ["id", "the key"]])
    with pytest.raises(ValueError, match=r"\['May', 'notes'\].*`sheet=`"):
        read(path, labelled=False)
    assert read(path, labelled=False, sheet="May") == [["warm cup"]] * 60


@pytest.mark.parametrize("place", ["XFD1", "XFD1048576", "AZ1048576"])
def test_a_far_stray_cell_is_named(place, path):
    rows = [["text", "label"], *PAIRS * 500]
    with data_sheet(path, rows):
        pass
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}

    def save_with(cell):
        row = f'<row r="{place.lstrip(string.ascii_uppercase)}">{cell}</row></sheetData>'
        with zipfile.ZipFile(path, "w") as book:
            for name, part in parts.items():
                book.writestr(name, part.replace(b"</sheetData>", row.encode()))

    save_with(f'<c r="{place}"><v>1</v></c>')
    with pytest.raises(ValueError, match=f"as far as {place}.*Delete the stray cell"):
        read(path)
    # Deleting a cell's value leaves its format behind.
    save_with(f'<c r="{place}" s="0"/>')
    assert read(path) == rows[1:]


def test_line_ends_in_a_cell(path):
    with data_sheet(path, [["text", "label"], ["a\r\nb\rc", "x"]]):
        pass
    assert read(path) == [["a\nb\nc", "x"]]


def test_dates_and_flags_keep_their_types(path):
    kept = [date(2024, 5, 1), datetime(2024, 5, 1, 9, 30), time(9, 30), timedelta(hours=30), False]
    as_text = [datetime(2024, 5, 1, tzinfo=UTC), date(1850, 1, 1), 10**16, float("inf")]
    write_table(path, list("abcdefghi"), [kept + as_text])
    with CalamineWorkbook.from_path(path) as book:
        row = book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1]
    assert row == kept + list(map(str, as_text)) and row[4] is False


def test_what_a_sheet_cannot_hold_is_reported_and_fits_in_a_csv(path):
    text = "😀" * 20_000
    with pytest.warns(UserWarning, match="1 cells were cut.*csv"):
        write_table(path, ["text"], [[text]])
    assert read(path, labelled=False) == [[text[:16_383]]]
    columns = [*(f"c{n}" for n in range(16_384)), "text"]
    rows = [[0] * 16_384 + [text]]
    with pytest.raises(ValueError, match=r"16,384 columns.*csv"):
        write_table(path, columns, rows)
    write_table(path.with_suffix(".csv"), columns, rows)
    assert read(path.with_suffix(".csv"), labelled=False) == [[text]]
