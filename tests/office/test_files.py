"""The tools for workbooks, documents and decks, on sound files and on bad ones."""

import base64
import io
import re
import zipfile

import docx
import openpyxl
import pytest
from PIL import Image

from tests.programs import need_data, need_program

pytestmark = pytest.mark.slow

SALES = [["Day", "Name", "Units"], ["2025-07-01", "a", 1], ["2025-08-01", "b", "2"]]
SALES.append(["2025-07-09", "'007", 4])
OVER_RANGES = {
    "=SUMPRODUCT((MONTH(A2:A4)=7)*C2:C4)": "5",
    '=SUMPRODUCT((TEXT(A2:A4,"yyyy-mm")="2025-08")*C2:C4)': "2",
    '=SUMPRODUCT(ISNA(MATCH(B2:B4,{"a","z"},0))*C2:C4)': "6",
    "=SUMPRODUCT((COUNTIF(B2:B3,B2:B4)=0)*C2:C4)": "4",
    '=SUM(SUMIF(B:B,{"a","b"},C:C))': "3",
    "=SUMPRODUCT(ABS(C2:C4-2))": "3",
    "=SUMPRODUCT(ROW(C2:C4)*COLUMN(A1:B1))": "27",
    "=SUMPRODUCT((YEAR(A2:A20000)=2025)*C2:C20000)": "7",
    "=ROUND(SUM(C2:C4)/3,1)": "2.3",
    "=SUMPRODUCT((MONTH(Sales[Day])=7)*Sales[Units])": "5",
}


def zipped(**parts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


async def test_cells_are_written_filled_formatted_and_read_with_their_values(clerk):
    await clerk.do("write_range", path="a.xlsx", range="'My data'!A1", values=SALES)
    await clerk.do("write_range", path="a.xlsx", range="D2:D4", values=[["=C2*$C$4"]])
    await clerk.do("write_range", path="a.xlsx", range="More!B2", values=[["=SEQUENCE(2)"]])
    await clerk.do("format_range", path="a.xlsx", range="A1:B1", bold=True, fill="#FFFF00")
    assert (await clerk.do("read_range", path="a.xlsx")).splitlines() == [
        "My data!A1:D4",
        "| A | B | C | D",
        "1 | Day | Name | Units",
        "2 | 2025-07-01 | a | 1 | 4 {=C2*$C$4}",
        "3 | 2025-08-01 | b | 2 | 8 {=C3*$C$4}",
        '4 | 2025-07-09 | "007" | 4 | 16 {=C4*$C$4}',
        "",
        "More!A1:B3",
        "| B",
        "2 | 1 {=SEQUENCE(2)}",
        "3 | 2",
    ]
    assert "Day [bold, fill FFFF00]" in await clerk.do("read_range", path="a.xlsx", formats=True)
    stored = openpyxl.load_workbook(io.BytesIO(await clerk.get("a.xlsx")), data_only=True)
    assert stored["My data"]["D4"].value == 16


async def test_functions_apply_to_each_cell_of_a_range_as_in_excel(clerk):
    await clerk.do("write_range", path="a.xlsx", range="A1", values=SALES)
    await clerk.python(
        "import openpyxl; from openpyxl.worksheet.table import Table\n"
        "book = openpyxl.load_workbook('a.xlsx')\n"
        "book.active.add_table(Table(displayName='Sales', ref='A1:C4')); book.save('a.xlsx')"
    )
    text = await clerk.do("write_range", path="a.xlsx", range="F1", values=list(zip(OVER_RANGES)))
    assert re.findall(r"\| (\S+) \{", text) == list(OVER_RANGES.values())


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("=IFERROR(FROBNICATE(1),0)", "lacks FROBNICATE"),
        ("=H9+1", "depends on its own result"),
        ("=SUM(1;", "cannot be parsed"),
    ],
)
async def test_a_formula_that_cannot_be_computed_is_named(clerk, formula, said):
    assert said in await clerk.do("write_range", path="a.xlsx", range="H9", values=[[formula]])
    assert said in await clerk.do("read_range", path="a.xlsx")


async def test_a_mistake_says_what_to_do_and_changes_nothing(clerk):
    before = await clerk.get("invoices.xlsx")
    for arguments, said in [
        ({"range": "A1:B3", "values": [[1], [2]]}, "3 by 2 cells"),
        ({"range": "A1", "values": []}, "no values"),
        ({"range": "somewhere", "values": [[1]]}, "Write Sheet!A1:C9"),
        ({"range": "a/b!A1", "values": [[1]]}, "A sheet's name"),
        ({"range": "A0", "values": [[1]]}, "outside the sheet"),
        ({"range": "A1:Z99999", "values": [[1]]}, "over 100,000 cells"),
    ]:
        assert said in await clerk.refusal("write_range", path="invoices.xlsx", **arguments)
    assert "only: Invoices" in await clerk.refusal("read_range", path="invoices.xlsx", range="X!A1")
    assert "`read_document`" in await clerk.refusal("read_range", path="letter.docx")
    assert "no such file" in await clerk.refusal("read_range", path="absent.xlsx")
    assert await clerk.get("invoices.xlsx") == before


async def test_a_corrupt_encrypted_or_enormous_file_is_refused_with_the_reason(clerk):
    for content, said in [
        (b"text", "corrupt"),
        (zipped(a="b"), "corrupt"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "encrypted"),
        (zipped(bomb=bytes(60 << 20)), "too large"),
    ]:
        for path, tool in (("a.xlsx", "read_range"), ("a.docx", "read_document")):
            await clerk.put(path, content)
            assert said in await clerk.refusal(tool, path=path)
    await clerk.python("open('a.xlsx', 'wb').truncate(30 << 20)")
    assert "too large" in await clerk.refusal("read_range", path="a.xlsx")


async def test_a_long_sheet_or_a_far_cell_is_read_in_parts(clerk):
    await clerk.do("write_range", path="a.xlsx", range="A1:C2000", values=[["word"]])
    await clerk.do("write_range", path="a.xlsx", range="XFD1048576", values=[["far"]])
    going_on = re.search(r"Rows (\d+) to 1048576", await clerk.do("read_range", path="a.xlsx"))
    assert f"\n{going_on[1]} | word" in await clerk.do(
        "read_range", path="a.xlsx", range=f"A{going_on[1]}:C999"
    )


async def test_a_csv_file_keeps_its_separator_and_its_text(clerk):
    await clerk.put("a.csv", 'a;b\r\n007;"x;y"\r\n'.encode("utf-8-sig"))
    assert "2 | 007 | x;y" in await clerk.do("read_range", path="a.csv")
    await clerk.do("write_range", path="a.csv", range="A3", values=[["=1+1", 2]])
    assert await clerk.get("a.csv") == b'a;b\n007;"x;y"\n=1+1;2\n'


async def test_a_document_is_edited_by_paragraph_and_across_runs(clerk):
    edit = {"path": "letter.docx"}
    await clerk.do("replace_text", replacements={"still owes {{amount}}": "owes $5"}, **edit)
    await clerk.do("edit_document", action="insert_after", paragraph=1, text="<b>&", **edit)
    await clerk.do("edit_document", action="delete", paragraph=5, **edit)
    await clerk.do(
        "edit_document", action="replace", paragraph=5, text="Bye", style="Quote", **edit
    )
    assert (await clerk.do("read_document", **edit)).splitlines() == [
        "[1] (Heading 1) Payment reminder",
        "[2] <b>&",
        "[3] Dear {{contact}},",
        "[4] Our records show that {{company}} owes $5 on invoice {{invoice}}.",
        "[5] (Quote) Bye",
    ]
    assert "It has 5" in await clerk.refusal("edit_document", action="delete", paragraph=6, **edit)


async def test_a_deck_is_built_edited_and_read(connect):
    clerk = await (await connect()).reset(task_id="writing/chart-of-sales/0")
    deck, table = {"path": "a.pptx"}, [["Region", "Sales"], ["North", 1.5]]
    await clerk.do("add_slide", title="Gone", **deck)
    await clerk.do("add_slide", title="Chart", text="Note", table=table, chart="bar", **deck)
    await clerk.do("delete_slide", slide=1, **deck)
    await clerk.do("add_slide", title="Table", table=table, **deck)
    await clerk.do("edit_slide", slide=1, shape=3, table=[*table, ["South", "7"]], **deck)
    await clerk.do("edit_slide", slide=1, shape=2, text="One\nTwo", **deck)
    await clerk.do("replace_text", replacements={"North": "East"}, **deck)
    assert (await clerk.do("read_slides", **deck)).splitlines() == [
        "Slide 1",
        "  [1] title: Chart",
        "  [2] text: One",
        "  [2] text: Two",
        "  [3] bar chart of North, South; Sales: 1.5, 7.0",
        "Slide 2",
        "  [1] title: Table",
        "  [2] row: Region | Sales",
        "  [2] row: East | 1.5",
    ]
    words = [["a", "b"], ["c", "d"]]
    assert "numbers" in await clerk.refusal("add_slide", title="", table=words, chart="pie", **deck)


async def test_a_page_is_rendered(clerk):
    need_program("soffice", "libreoffice-calc")
    await clerk.do("render", path="invoices.xlsx")
    image = Image.open(io.BytesIO(base64.b64decode(clerk.result.images[0].data))).convert("RGB")
    assert (0x1F, 0x4E, 0x78) in {colour for _, colour in image.getcolors(1 << 24)}


def content_of_workbook(content):
    book = openpyxl.load_workbook(io.BytesIO(content))
    cells = {
        (sheet.title, cell.coordinate): (
            cell.value,
            cell.number_format,
            cell.font.b,
            cell.fill.fgColor.value,
        )
        for sheet in book
        for row in sheet.iter_rows()
        for cell in row
        if cell.value is not None
    }
    return cells, [(s.title, list(s.tables), str(s.merged_cells)) for s in book]


async def test_real_workbooks_keep_the_rest_after_one_cell_is_changed(clerk):
    files = sorted(need_data("office_files").glob("*.xlsx"))
    assert len(files) == 28
    for file in files:
        cells, structure = content_of_workbook(file.read_bytes())
        sheet, name = last = list(cells)[-1]
        await clerk.put("a.xlsx", file.read_bytes())
        assert "| A" in await clerk.do("read_range", path="a.xlsx"), file
        await clerk.do("write_range", path="a.xlsx", range=f"'{sheet}'!{name}", values=[["edit"]])
        cells[last] = ("edit", *cells[last][1:])
        assert content_of_workbook(await clerk.get("a.xlsx")) == (cells, structure), file


async def test_real_documents_keep_the_rest_after_one_paragraph_is_changed(clerk):
    def parts_and_paragraphs(content):
        paragraphs = docx.Document(io.BytesIO(content)).element.body.xpath(".//w:p")
        names = {
            name for name in zipfile.ZipFile(io.BytesIO(content)).namelist() if name[-1] != "/"
        }
        return names, [paragraph.xml for paragraph in paragraphs]

    files = sorted(need_data("office_files").glob("*.docx"))
    assert len(files) == 5
    for file in files:
        await clerk.put("a.docx", file.read_bytes())
        number = int(
            re.search(r"\[(\d+)\] \(?\w", await clerk.do("read_document", path="a.docx"))[1]
        )
        await clerk.do("edit_document", path="a.docx", action="replace", paragraph=number, text="x")
        names, old = parts_and_paragraphs(file.read_bytes())
        names_now, new = parts_and_paragraphs(await clerk.get("a.docx"))
        changed = [n for n, (a, b) in enumerate(zip(old, new, strict=True), 1) if a != b]
        assert (names_now, changed) == (names, [number]), file
