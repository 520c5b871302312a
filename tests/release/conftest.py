import pytest

from tests.toy import SKY, write_vectors

pytest.register_assert_rewrite("tests.release.layouts")


@pytest.fixture(scope="session")
def moved_vectors(tmp_path_factory):
    """The vectors that the saved samples were built from, which are no longer where their manifests say."""
    return write_vectors(tmp_path_factory.mktemp("moved") / "moved.vec", SKY)
