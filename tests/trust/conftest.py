import pytest

from tests.nightly.conftest import project  # noqa: F401
from tests.trust.inline import Converter


@pytest.fixture
def converter(tmp_path):
    return Converter(tmp_path)
