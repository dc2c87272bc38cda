import contextlib

import pytest

from tests.nightly.project import Project


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as made:
        yield made
