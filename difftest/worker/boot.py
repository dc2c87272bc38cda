"""The script that starts a child process, under any interpreter.

Its argument is JSON: the `module` whose `serve` to call, its `settings`, and the `connection` and `lifeline`
file descriptors. It loads difftest from its own folder, so a side environment sees nothing else of the host.
"""

import faulthandler
import importlib.util
import json
import os
import resource
import shutil
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path


def _start_guard(lifeline: int, connection: int, mark: str, scratch: str) -> None:
    """Fork a process that kills all our processes when the coordinator is gone, however it went.

    A thread could not do it: a converter may hang while it holds the interpreter lock.
    """
    from difftest.worker.strays import kill_marked

    middle = os.fork()
    if middle == 0:
        # Forked twice, so that a converter which waits for all its children does not wait for this one.
        if os.fork() == 0:
            for descriptor in (connection, 1, 2):
                os.close(descriptor)
            os.read(lifeline, 1)
            kill_marked(mark)
            shutil.rmtree(scratch, ignore_errors=True)
            os.killpg(0, signal.SIGKILL)
        os._exit(0)
    os.waitpid(middle, 0)
    os.close(lifeline)


def _load_difftest() -> None:
    spec = importlib.util.spec_from_file_location("difftest", Path(__file__).parent.parent / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["difftest"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def main() -> None:
    request = json.loads(sys.argv.pop())
    if sys.path and Path(sys.path[0]).resolve() == Path(__file__).resolve().parent:
        del sys.path[0]
    os.set_inheritable(request["connection"], False)
    _load_difftest()
    _start_guard(request["lifeline"], request["connection"], request["mark"], request["scratch"])
    os.environ["DIFFTEST_SCRATCH"] = request["scratch"]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # reducing a crash would leave dozens of core files
    faulthandler.enable(all_threads=False)
    sys.path[:0] = request["first_paths"]
    importlib.import_module(request["module"]).serve(Connection(request["connection"]), **request["settings"])


if __name__ == "__main__":
    main()
