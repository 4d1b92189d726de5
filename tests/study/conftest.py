import shutil

import pytest

import studies
from bundlefmt import study


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A folder that holds a published gate, and the published matrix that follows it."""
    root = tmp_path_factory.mktemp("published")
    study.publish(studies.run(studies.declare(root / "gate")))
    systems = {"strong": "large", "weak": "small"}
    study.publish(studies.run(studies.matrix(root / "matrix", root / "gate", systems)))
    return root


@pytest.fixture
def gate(published, tmp_path):
    return shutil.copytree(published / "gate", tmp_path / "gate")


@pytest.fixture
def matrix(published, tmp_path):
    return shutil.copytree(published / "matrix", tmp_path / "matrix")
