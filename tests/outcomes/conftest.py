from tests.trust.conftest import converter  # noqa: F401
