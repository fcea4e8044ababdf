"""What a lake holds, in forms that can be compared."""

from envserver.lake import Lake
from envserver.lake.location import open_journal


def ids_of(rows):
    return sorted(row["trajectory_id"] for row in rows)


def rows_in(data, location=None):
    with Lake(data, location) as lake:
        return [
            lake.sql(f"SELECT * EXCLUDE (segment) FROM {table} ORDER BY ALL")
            for table in ("episodes", "steps")
        ]


def stored(data, ids):
    """Each one's records and submitted files."""
    journal = open_journal(data)
    files = (journal.read(each).end.submitted_files.values() for each in ids)
    return [journal.records_of(each) for each in ids], [
        journal.blobs.read(content) for contents in files for content in contents
    ]


def flip_bytes(path):
    """In its first page, so that only reading the data shows it."""
    content = bytearray(path.read_bytes())
    content[40:120] = bytes(byte ^ 0xFF for byte in content[40:120])
    path.write_bytes(content)
