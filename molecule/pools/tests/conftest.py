import pytest


@pytest.fixture
def farms(applied):
    """The farms that the module has applied. A test's flows end with it."""
    yield applied
    applied.close_all()
