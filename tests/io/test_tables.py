import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from textloc.io import tables

COLUMNS = {"image": ("image", "file"), "text": ("text",)}
CELLS = st.text("ab =+-@'\",;|\t\né", min_size=1, max_size=8).filter(
    lambda text: text == text.strip() and "'" not in text[1:]
)


def read_csv_chunks(text):
    return list(tables.read_chunks(io.BytesIO(text.encode()), "table.csv", COLUMNS, required=["image"]))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4),
    st.sampled_from(tables.SEPARATORS),
    st.sampled_from(["\n", "\r\n"]),
)
def test_csv_text_round_trip(rows, separator, line_end):
    file = io.StringIO()
    escaped_rows = [[tables.escape_formula(cell) for cell in row] for row in rows]
    csv.writer(file, delimiter=separator, lineterminator=line_end).writerows(
        [["A title"], [], ["FILE", "Text"], *escaped_rows]
    )
    (chunk,) = read_csv_chunks(file.getvalue())
    assert [tuple(row.values()) for row in chunk.cells.to_pylist()] == rows
    assert not any(cell.startswith(tuple("=+-@")) for row in escaped_rows for cell in row)


def test_chunks_report_line_numbers(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 2)
    chunks = read_csv_chunks('title\nimage,text\na,"two\nlines"\n\nb,x\nc,y\n')
    assert [list(chunk.row_numbers) for chunk in chunks] == [[3, 6], [7]]
