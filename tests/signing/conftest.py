import pytest

import bundlefmt
from support import write_tree


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """Work in an empty folder that holds run/ and its bundle, run.bundle."""
    monkeypatch.chdir(tmp_path)
    return bundlefmt.pack(write_tree("run", {"a.txt": "one\n" * 50}), "run.bundle").id
