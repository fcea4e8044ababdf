"""A trace as a spreadsheet saves it loads like a clean one, or the message says where it fails."""

import re

import pytest

from envserver_mlops.scheduling.world import Fault, Job
from envserver_mlops.traces import TraceError, load_trace

NODES = "node,cpus,memory_gb,gpus,speed,price\nbig,64,2048,0,2,3\ngpu,8,64,4,1,9\n"
HEADER = "job,arrival,duration,cpus,memory_gb,node,start\n"
CLEAN = HEADER + "007,0,1234.5,4,1024,big,0\nb,90,30,0.5,8,gpu,750\n"


@pytest.fixture
def load(tmp_path):
    def load(jobs, nodes=NODES, faults=None, **options):
        paths = []
        for name, content in {"trace": jobs, "nodes": nodes, "faults": faults}.items():
            if content is not None:
                paths.append(tmp_path / f"{name}.csv")
                paths[-1].write_bytes(content.encode() if isinstance(content, str) else content)
        return load_trace(*paths, **options)

    return load


def dated(first, second, start):
    return HEADER + f"007,{first},1234.5,4,1024,big,{first}\nb,{second},30,0.5,8,gpu,{start}\n"


def german(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": german(CLEAN),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1024", '"1,024"'),
    "thousands points": german(CLEAN).replace("1234", "1.234").replace("1024", "1.024"),
    "thousands spaces": german(CLEAN).replace("1234", "1\u202f234").replace("1024", "1\xa0024"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,,,\n  \n"),
    "headers": CLEAN.replace(HEADER, " Job ID,SUBMIT , Duration,CPU,Memory (GB),Nodes,Start\n"),
    "elapsed times": CLEAN.replace("1234.5", "20:34:30").replace(",30,", ",0-00:30:00,"),
    "rows out of order": HEADER + "".join(reversed(CLEAN.splitlines(True)[1:])),
    "ISO dates": dated("2026-03-02", "2026-03-02T01:30", "2026-03-02 12:30:00.000"),
    "zones": dated("2026-03-02T00:00Z", "2026-03-02 02:30+01:00", "2026-03-02 12:30 UTC"),
    "day first": dated("31/03/2026 23:00", "01/04/2026 00:30", "01/04/2026 11:30"),
    "month first": dated("3/31/26 11:00 PM", "4/1/26 12:30 AM", "4/1/26 11:30:00 am"),
    "dotted dates": dated("01.03.2026 23:00", "02.03.2026 00:30", "02.03.2026 11:30"),
    "month names": dated("1 Mar 2026 23:00", "02-Mar-26 0:30", '"Mar 2, 2026, 11:30 AM"'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_trace_loads_like_a_clean_one(load, form):
    trace = load(SAVED[form])
    assert trace.world.jobs == (Job("007", 0, 1234.5, 4, 1024), Job("b", 90, 30, 0.5, 8))
    assert (trace.recorded, trace.notes) == ((((0, (0,)),), ((750, (1,)),)), ())


def test_a_programs_three_decimals_are_not_thousands(load):
    assert load(HEADER + "a,0,1.250,4,8,big,0").world.jobs[0].duration == 1.25


@pytest.mark.parametrize(
    ("rows", "place", "cause"),
    [
        ("b,0,n/a,4,8,big,0", "duration", "found 'n/a'"),
        ("b,0,1:30,4,8,big,0", "duration", "H:MM:SS"),
        ("b,0,0,4,8,big,0", "duration", "at least"),
        ("b,0,5,,8,big,0", "cpus", "missing"),
        ("b,0,5,4,1e999,big,0", "memory_gb", "expected a number"),
        ('b,0,5,4,"1,024",big,0', "memory_gb", "1024.0 (decimal point) or 1.024 (decimal comma)"),
        ("b,0,5,4,4096,big,0", "memory_gb", "fits no node: the largest has 2048"),
        ("b,0,5,16,8,gpu,0", "node", "'b' is too large for 'gpu'"),
        ("b,0,5,4,8,tiny,0", "node", "'tiny' is not in the list"),
        ("b,9,5,4,8,big,8", "start", "before the job's arrival"),
        ("b,0,5,4,8,big,", "start", "missing"),
        ("b,08:30,5,4,8,big,0", "arrival", "a date and time"),
        ("b,2026-02-30,5,4,8,big,0", "arrival", "a date and time"),
        ("b,2026-03-02,5,4,8,big,0", "arrival", "but an arrival is a number of minutes"),
        ("b,01/02/2026,5,4,8,big,0", "arrival", "(day first) or 2026-01-02"),
        ("a,0,6,4,8,big,0", "job", "in an earlier row"),
        ("a,1,5,4,8,big,9", "job", "in an earlier row"),
    ],
)
def test_a_bad_cell_is_named(load, rows, place, cause):
    with pytest.raises(TraceError) as raised:
        load(f"{HEADER}a,0,5,4,8,big,00\n\n{rows}\n")
    assert f"trace.csv, row 2 (line 4), field '{place}': " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ((dated(46083.25, 46083.5, 46084),), "'arrival': the first arrival, 46083.25, looks like"),
        (
            (dated("2026-03-02 00:00Z", "2026-03-03", ""),),
            "'arrival': is a date without a time zone",
        ),
        ((german(HEADER) + "a;0;5;4;1.024;big;0",), "'memory_gb': '1.024' could be"),
        (("job,arrival,duration,cpus,ram\na,0,5,4,8",), "'memory_gb': no column has this name"),
        (("job,arrival,duration,cpus,memory_gb,gpus\na,0,5,16,8,1",), "none has all three"),
        (("job,arrival,duration,cpus,memory_gb,span\na,0,5,16,8,2",), "2 nodes, and fits only 1"),
        ((CLEAN, NODES + "big,1,1,0,1,1"), "nodes.csv, row 3 (line 4), field 'node': 'big' is"),
        ((CLEAN, NODES + "Total,72,2112,4,3,12"), "a row of totals"),
        ((CLEAN, NODES, "node,kind,start,end\nbig,fire,1,2"), "'kind': expected one of failure"),
        ((CLEAN, NODES, "node,kind,start,end\nbig,failure,2,1"), "'end': must be after"),
        (("",), "trace.csv: holds no rows"),
    ],
)
def test_a_bad_file_is_explained(load, files, message):
    with pytest.raises(TraceError, match=re.escape(message)):
        load(*files)


def test_attempts_finishes_faults_and_mapped_columns(load):
    trace = load(
        "job,queued,cpus,memory_gb,node,start,end,user\n"
        "a,100,4,8,big,120,130,kim\na,100,4,8,gpu,100,105,kim\nb,101,4,8,big + gpu,101,104,kim",
        nodes="node,cpus,memory_gb,speed\nbig,64,64,2\ngpu,8,64,1",
        faults="node,kind,start,end\ngpu,Full disk,90,115\nbig,failure,1,2",
        columns={"arrival": "Queued"},
    )
    assert trace.world.jobs == (Job("a", 0, 20, 4, 8), Job("b", 1, 3, 4, 8, span=2))
    assert trace.recorded == (((0, (1,)), (20, (0,))), ((1, (0, 1)),))
    assert trace.world.faults == (Fault("full_disk", "gpu", 0, 15),)
    assert trace.notes[0] == "Unused columns of trace.csv: user."
    assert "no prices" in trace.notes[1]
