import pytest

from tests.environments.toy import use_local_index


@pytest.fixture
def index(tmp_path, monkeypatch):
    return use_local_index(tmp_path, monkeypatch)
