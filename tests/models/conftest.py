import contextlib

import pytest

from difftest.campaign.session import Session


@pytest.fixture(scope="module")
def warm_workers():
    """Commands share their workers, since starting one takes longer than a small model does."""
    started, runners = Session.started, {}
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:

        def shared(session, backend):
            spec = getattr(backend, "spec", backend)
            if spec not in runners:
                runners[spec] = stack.enter_context(started(session, backend))
            return contextlib.nullcontext(runners[spec])

        patch.setattr(Session, "started", shared)
        yield
