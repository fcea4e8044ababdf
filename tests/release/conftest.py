import pytest

from tests.release.released import install_release


@pytest.fixture(scope="session")
def release(images):
    """The variables under which a command or a program runs on the first release."""
    folder = images.cache.get("tests", "release", install_release)
    return {"PYTHONPATH": str(folder / "site")}
