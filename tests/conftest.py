import pytest
from process import capture
from project import BUILD, cmake_setting


@pytest.fixture(scope="session")
def unsanitized():
    """For tests that crash and leak on purpose, or load the build into programs of their own."""
    if cmake_setting("TM_SANITIZE"):
        pytest.skip("it needs a build without sanitizers")


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved, to a path with a space."""
    folder = tmp_path_factory.mktemp("installed")
    capture(["cmake", "--install", BUILD, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved here")
