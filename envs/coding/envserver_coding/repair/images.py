"""The image that has a row's repository: the one that it names, or the one that its set has."""

import re
from dataclasses import dataclass

from envserver import ImageRecipe, Row
from envserver_coding.rows import optional_text, written_id

COLUMNS = ("image", "docker_image", "image_name")
WORKDIR = "/testbed"
# Sets with these were collected later from the same repositories, and have images of their own.
_OTHER_SETS_FIELDS = ("install_config", "license", "license_name", "test_cmds")


@dataclass(frozen=True)
class _Set:
    """One whose rows name no image, so that it is known by its repositories."""

    repositories: str
    last_year: int
    image: str
    separator: str
    """In place of the id's `__`."""

    def has(self, row: Row) -> bool:
        repository = (optional_text(row, "repo") or "").strip().lower()
        prefix, _, number = written_id(row).lower().rpartition("-")
        date = re.match(r"(\d{4})-", str(row.nested("created_at"))) if "created_at" in row else None
        return (
            repository in self.repositories.split()
            and prefix == repository.replace("/", "__")
            and number.isdecimal()
            and not (date and int(date[1]) > self.last_year)
            and not any(field in row for field in _OTHER_SETS_FIELDS)
        )


SWE_BENCH = _Set(
    repositories="""
        astropy/astropy django/django marshmallow-code/marshmallow matplotlib/matplotlib
        mwaskom/seaborn pallets/flask psf/requests pvlib/pvlib-python pydata/xarray pydicom/pydicom
        pylint-dev/astroid pylint-dev/pylint pytest-dev/pytest pyvista/pyvista
        scikit-learn/scikit-learn sphinx-doc/sphinx sqlfluff/sqlfluff sympy/sympy
    """,
    last_year=2023,
    image="swebench/sweb.eval.x86_64.{}:latest",
    separator="_1776_",
)
SWE_GYM = _Set(
    repositories="""
        bokeh/bokeh conan-io/conan dask/dask facebookresearch/hydra getmoto/moto iterative/dvc
        modin-project/modin pandas-dev/pandas project-monai/monai pydantic/pydantic python/mypy
    """,
    last_year=2024,
    image="xingyaoww/sweb.eval.x86_64.{}:latest",
    separator="_s_",
)


def named_image(row: Row) -> str | None:
    return next((row.text(column).strip() for column in COLUMNS if column in row), None)


def image_of(row: Row) -> ImageRecipe | None:
    """None if there is no telling."""
    if name := named_image(row):
        return ImageRecipe(base=name, workdir=_workdir(row, name))
    for known in (SWE_BENCH, SWE_GYM):
        if known.has(row):
            instance = written_id(row).replace("__", known.separator).lower()
            return ImageRecipe(base=known.image.format(instance), workdir=WORKDIR)
    return None


def _workdir(row: Row, image: str) -> str | None:
    """None for the image's own."""
    if "workdir" in row:
        return row.text("workdir")
    if "swerebenchv2/" in image and "repo" in row:
        return "/" + row.text("repo").strip().rpartition("/")[2]
    return WORKDIR if "swerebench/" in image else None
