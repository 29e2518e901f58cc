import pytest


@pytest.fixture(autouse=True)
def no_worker_is_left_running(workers):
    """Every test here gets the check at the end of `workers`."""
