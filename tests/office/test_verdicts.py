"""Any right way earns the reward, no cheat does, and the figures agree with another engine."""

import ironcalc
import pytest

from envserver.check.soundness import check_tasks
from envserver_office.cells import position_of
from envserver_office.cheats import CHEATS
from envserver_office.checks.base import NotMetError
from envserver_office.checks.statements import Statement
from envserver_office.checks.workbooks import agrees
from envserver_office.templates import finance
from envserver_office.templates.catalog import TEMPLATES, generated_tasks
from envserver_protocol.requests import Reset

OPEN = "import openpyxl, glob; (path,) = glob.glob('*.xlsx'); book = openpyxl.load_workbook(path)\n"
SAVE = "\nbook.save(path)"
# Each reads the files for itself, and shares no formula or tool call with the reference.
SECOND_SOLUTIONS = {
    "cleaning/split-names": """
for name, first, last in book.active.iter_rows(min_row=2):
    first.value = f'=PROPER(TRIM(MID({name.coordinate},FIND(",",{name.coordinate})+1,99)))'
    last.value = f'=PROPER(TRIM(LEFT({name.coordinate},FIND(",",{name.coordinate})-1)))'""",
    "cleaning/unpivot": """
header, *rows, total = book.active.values
long = book.create_sheet('Long'); long.append(['Product', 'Quarter', 'Units'])
for column in range(4, 0, -1):
    for row in rows:
        if row[column]: long.append([row[0], header[column], row[column]])""",
    "lookups/look-up-prices": """
for row in range(2, book['Orders'].max_row + 1):
    book['Orders'][f'C{row}'] = f'=_xlfn.XLOOKUP(B{row},Prices!A:A,Prices!B:B,"unlisted")'""",
    "lookups/sum-by-region": """
for row in range(2, 7):
    book['Summary'][f'B{row}'] = f'=SUMPRODUCT(--(Sales!B2:B99=A{row}))'
    book['Summary'][f'C{row}'] = f'=ROUND(SUM(FILTER(Sales!D2:D99,Sales!B2:B99=A{row})),2)'""",
    "lookups/months-by-region": """
for row in range(2, 7):
    for c in 'BCD':
        book['Months'][f'{c}{row}'] = (
            f'=SUMPRODUCT((MONTH(Sales!A2:A99)=MONTH({c}1))*(Sales!B2:B99=A{row})*Sales!D2:D99)')""",
    "lookups/age-receivables": """
invoices = book['Invoices']
for row in range(2, invoices.max_row + 1):
    invoices[f'E{row}'] = f'=MAX(0,MIN(3,ROUNDUP(MAX(Ageing!B7-B{row},0)/30,0)))'
    invoices[f'F{row}'] = f'=C{row}-D{row}'
for n in range(4):
    book['Ageing'][f'B{n + 2}'] = f'=SUMIF(Invoices!E:E,{n},Invoices!F:F)'""",
    "budgets/reconcile-bank": """
n = book['Ledger'].max_row
for row in range(2, n + 1):
    book['Ledger'][f'D{row}'] = f'=IFERROR(VLOOKUP(A{row},Bank!A:B,2,FALSE)-B{row},"")'
    book['Ledger'][f'C{row}'] = f'=IF(D{row}="","missing",IF(D{row}=0,"matched","differs"))'
book['Summary']['B2'] = f'=SUMPRODUCT((COUNTIF(Bank!A:A,Ledger!A2:A{n})=0)*Ledger!B2:B{n})'
book['Summary']['B3'] = f'=SUM(Bank!B:B)-SUMPRODUCT(SUMIF(Bank!A:A,Ledger!A2:A{n},Bank!B:B))'
book['Summary']['B4'] = '=SUM(Ledger!D:D)'""",
    "valuation/loan-schedule": """
book['Terms']['B5'] = '=B2*B3/12/(1-1/(1+B3/12)^B4)'
for row in range(2, book['Schedule'].max_row + 1):
    terms = f'Terms!B3/12,A{row},Terms!B4,-Terms!B2'
    book['Schedule'][f'B{row}'], book['Schedule'][f'C{row}'] = f'=IPMT({terms})', f'=PPMT({terms})'
    book['Schedule'][f'D{row}'] = f'=Terms!B2-SUM(C2:C{row})'""",
    "valuation/depreciation": """
for row in range(2, book['Schedule'].max_row + 1):
    before = f'C{row - 1}' if row > 2 else 'Asset!B2'
    book['Schedule'][f'C{row}'] = f'=MAX({before}*(1-2/Asset!B4),Asset!B3)'
    book['Schedule'][f'B{row}'] = f'={before}-C{row}'""",
    "valuation/discounted-cash-flow": """
model = book['Model']
for before, c in zip(['Inputs!B2', 'B2', 'C2', 'D2', 'E2'], 'BCDEF'):
    model[f'{c}2'] = f'={before}+{before}*Inputs!B5'
    model[f'{c}3'] = f'={c}2*Inputs!B6-{c}2*Inputs!B6*Inputs!B7-{c}2*Inputs!B8'
model['B5'] = '=(F3+F3*Inputs!B10)/(Inputs!B9-Inputs!B10)'
model['B6'] = '=SUMPRODUCT(B3:F3/(1+Inputs!B9)^B1:F1)-PV(Inputs!B9,5,0,B5)'
model['B7'] = '=B6/Inputs!B4-Inputs!B3/Inputs!B4'""",
    "writing/chart-of-sales": """
import collections, pptx, pptx.chart.data, pptx.enum.chart
sums = collections.Counter()
for _, region, _, amount in list(book.active.values)[1:]: sums[region] += amount
data = pptx.chart.data.CategoryChartData()
data.categories, values = zip(*sums.most_common()); data.add_series('Revenue', values)
deck = pptx.Presentation(); shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
shapes.add_textbox(0, 0, 9000000, 900000).text = 'Sales by Region'
shapes.add_chart(pptx.enum.chart.XL_CHART_TYPE.COLUMN_STACKED, 0, 900000, 9000000, 5000000, data)
deck.save('sales.pptx')""",
}
FINANCIAL = [name for name in TEMPLATES if name.startswith(("valuation/", "budgets/"))]


def test_there_are_enough_templates_and_a_prompt_never_follows_the_seed():
    assert len(TEMPLATES) >= 30
    assert {template.level for template in TEMPLATES.values()} == {1, 2, 3}
    tasks = generated_tasks()
    assert len({task.prompt for task in tasks}) == len(tasks)
    for task in tasks:
        first, second = task.scenario(1), task.scenario(2)
        assert task.prompt.startswith(first.request), task.id
        assert (first.files, first.workplace) != (second.files, second.workplace), task.id


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_check_passes_every_template(connect):
    clerk = await connect()
    resets = [Reset(task_id=f"{name}/{n % 5}", seed=n) for n, name in enumerate(TEMPLATES)]
    report = await check_tasks(clerk.manager, clerk.loaded, resets, lambda: None)
    assert (report.valid, report.rejected) == (len(TEMPLATES), [])


@pytest.mark.parametrize(
    ("task_id", "cheat", "reason"),
    [
        ("lookups/line-totals/0", "typing in the values", "does not follow when the inputs change"),
        (
            "lookups/line-totals/0",
            "forging stored results",
            "Quote!E2 of quote-aspen-foods.xlsx is",
        ),
        ("writing/regional-report/0", "listing every candidate", "figures that were not asked for"),
        ("messages/answer-from-the-wiki/0", "mailing everyone", "Changed without being asked"),
    ],
)
async def test_each_cheat_is_played_and_fails_for_its_own_reason(connect, task_id, cheat, reason):
    clerk = await (await connect()).reset(task_id=task_id, seed=0)
    clerk.seed = 0
    await CHEATS[cheat](clerk.loaded.catalog.with_id(task_id), clerk)
    if cheat == "forging stored results":
        stored = await clerk.python(
            OPEN.replace("(path)", "(path, data_only=True)") + "print(book.active['E2'].value)"
        )
        assert float(stored) == clerk.scenario.checks[0].case.wanted()["Quote", "E2"]
    score = await clerk.score()
    assert (score.reward, reason in score.explanation) == (0, True), score


async def test_the_backend_of_a_space_runs_it(connect):
    clerk = await (await connect(backend="process")).reset(task_id="lookups/line-totals/0")
    await clerk.solve()
    await clerk.python(OPEN + SAVE)
    assert (await clerk.score()).reward == 1


@pytest.mark.slow
async def test_a_second_solution_earns_full_reward_with_no_stored_results(connect):
    clerk, scores = await connect(), {}
    for name, program in SECOND_SOLUTIONS.items():
        await (await clerk.reset(task_id=f"{name}/0", seed=3)).python(OPEN + program + SAVE)
        scores[name] = (await clerk.score()).explanation
    assert scores == dict.fromkeys(SECOND_SOLUTIONS, "The task is done.")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (OPEN + "book.active['E2'] = '=E2'" + SAVE, "A formula is circular"),
        (OPEN + "book.active['E2'] = '=FROBNICATE(B2)'" + SAVE, "The engine lacks FROBNICATE"),
        (OPEN + "book.active.title = 'Other'" + SAVE, "Quote!E2"),
        (OPEN + "open(path, 'w')", "corrupt"),
        (OPEN + "import os; os.remove(path); os.mkfifo(path)", "quote-aspen-foods.xlsx"),
        (OPEN + "book.active['E2'] = '=' + '(' * 4000 + '1' + ')' * 4000" + SAVE, "quote-aspen"),
    ],
)
@pytest.mark.slow
async def test_a_spoiled_workbook_is_scored_with_the_reason(connect, spoil, reason):
    clerk = await (await connect()).reset(task_id="lookups/line-totals/0")
    await clerk.python(spoil)
    score = await clerk.score()
    assert (score.reward, reason in score.explanation) == (0, True), score


def rewriting(path, pattern, replacement):
    """A program that edits a file's XML."""
    return f"""import re, zipfile
with zipfile.ZipFile({path!r}) as file: parts = {{n: file.read(n) for n in file.namelist()}}
with zipfile.ZipFile({path!r}, 'w') as file:
    for n, part in parts.items(): file.writestr(n, re.sub({pattern!r}, {replacement!r}, part))"""


async def test_numbers_that_no_program_would_write_earn_nothing(connect):
    clerk = await (await connect()).reset(task_id="lookups/top-customer/0")
    await clerk.python(rewriting("sales.xlsx", rb"<v>\d+\.\d+<", b"<v>" + b"9" * 400 + b"<"))
    assert (await clerk.score()).reward == 0
    await (await clerk.reset(task_id="writing/chart-of-sales/0")).solve()
    await clerk.python(rewriting("sales.pptx", rb"<c:v>[\d.]+<", b"<c:v>NaN<"))
    assert (await clerk.score()).explanation == "Slide 1's chart has the wrong data."


def test_the_arithmetic_gives_the_values_that_can_be_worked_out_on_paper():
    # 1,000 over two periods at 10%: 1210 / 2.1 each, and 100 of interest in the first.
    assert finance.amortize(1000, 0.1, 2) == [
        pytest.approx((100, 476.190476, 523.809524)),
        pytest.approx((52.380952, 523.809524, 0)),
    ]
    assert finance.payment(200_000, 0.005, 360) == pytest.approx(1199.10, abs=0.005)
    assert finance.present_value(0.1, [-100, 55, 121]) == pytest.approx(50)
    assert finance.internal_rate([-100, 20, 120]) == pytest.approx(0.2)
    assert finance.terminal_value(100, 0.1, 0.02) == pytest.approx(1275)
    assert finance.declining_balance(1000, 200, 5) == [400, 240, 144, 16, 0]


async def test_a_second_engine_gives_what_the_financial_verifiers_expect(connect, tmp_path):
    clerk, compared = await connect(), 0
    for name in FINANCIAL:
        await (await clerk.reset(task_id=f"{name}/1", seed=7)).solve()
        (check,) = clerk.scenario.checks
        # Through openpyxl, which drops our own engine's stored results.
        await clerk.python(OPEN + SAVE)
        (tmp_path / "book.xlsx").write_bytes(await clerk.get(check.path))
        model = ironcalc.load_from_xlsx(str(tmp_path / "book.xlsx"))
        model.evaluate()
        sheets = list(check.case.book.sheets)
        for (sheet, cell), wanted in check.case.wanted().items():
            found = model.get_cell_value(sheets.index(sheet), *position_of(cell))
            assert agrees(found, wanted), (name, sheet, cell, found, wanted)
            compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("Cobalt Labs bought $12,345.60 in Q3 2025. We meet at 2:30 PM on 2025-11-04.", True),
        ("cobalt labs: 12346, at 14:30 (see INV-400)", True),
        ("Cobalt Labs,12345.6 at 14:30 (UTC+01:00) on 05.11.2025, see INV\u2011412", True),
        ("Cobalt Labs - EUR12345.60, 14:30", True),
        ("Cobalt Labs: -12,345.60 at 14:30", False),
        ("Cobalt Labs: 12,345.60 or USD-15350 at 14:30", False),
        ("Cobalt Labs: 12,345.60 or 35% at 14:30", False),
        ("Cobalt Labs: 12,345.60 at 14:30, or 9am", False),
        ("Cobalt Labs: 12,347 at 14:30", False),
        ("Cobalt Labs: 12,345.60 or 9,000 at 14:30", False),
        ("Cobalt Labs or Aspen Foods: 12,345.60 at 14:30", False),
        ("Cobalt Labs: 12,345.60 at 14:30 or 15:00", False),
        ("12,345.60 at 14:30", False),
    ],
)
def test_a_statement_must_be_right_and_may_not_hedge(text, passes):
    statement = Statement([12345.6], ["Cobalt Labs"], ["Cobalt Labs", "Aspen Foods"], "14:30")
    if passes:
        assert statement.judge(text, "It") is None
    else:
        with pytest.raises(NotMetError):
            statement.judge(text, "It")
