"""The fields that a row of any format may have."""

from typing import Any

from envserver import Row


def common_fields(row: Row) -> dict[str, Any]:
    options = {field: row.number(field) for field in ("level", "time_limit_s") if field in row}
    if options.get("level", 1) < 1:
        raise row.error("level", f"levels count from 1, found {options['level']:g}")
    image = row.text("image").strip() if "image" in row else None
    packages = row.texts("packages") if "packages" in row else ()
    return {"id": row.id, "split": row.split, "image": image, "packages": packages, **options}


def written_id(row: Row) -> str:
    """Without the prefix that `row.id` gets where ids clash. Empty if the row has none."""
    return row.text(row.id_field).strip() if row.id_field else ""


def optional_text(row: Row, field: str) -> str | None:
    return row.text(field) if field in row else None
