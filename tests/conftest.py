import os

import pytest

# Tests run side by side on few cores, where threaded BLAS only fights itself.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _no_user_data(monkeypatch, tmp_path_factory):
    """Keep the user's own cache of benchmarks out of the tests, and the tests out of it."""
    monkeypatch.setenv("ARCHSCOUT_DATA", str(tmp_path_factory.getbasetemp() / "no-data"))
