import pytest

from difftest import Case
from difftest.errors import DifftestError
from difftest.runtime.environments.environment import Environment
from difftest.runtime.environments.overlays import lay_over
from tests.environments.toy import ADAPTER, WRONG, write_package, write_wheel
from tests.support import verdicts


@pytest.mark.slow
def test_each_release_gets_its_own_verdict_and_is_installed_once(index, tmp_path):
    wheels = [write_wheel(index, "1.0", WRONG), write_wheel(index, "1.1")]
    (tmp_path / "toy.py").write_text(ADAPTER)

    def judged(version):
        (verdict,) = verdicts(f"{tmp_path}/toy.py:convert", [Case()], overlays=[f"toyconv=={version}"])
        return verdict.status, verdict.versions["toyconv"]

    assert judged("1.0") == ("failed", "1.0")
    assert judged("1.1") == ("passed", "1.1")
    for wheel in wheels:
        wheel.unlink()
    assert judged("1.0") == ("failed", "1.0")


def test_unmet_dependencies_are_named_and_not_installed(index):
    requires = ["numpy<1", "pytest", "helper>=2", "old; python_version<'3'", "plots; extra=='plot'"]
    write_wheel(index, "1.0", requires=requires)
    notes = []
    lay_over(Environment(), ["toyconv==1.0"], notes.append)
    assert notes[-1].startswith("toyconv==1.0 asks for numpy<1 (found ")
    assert "), helper>=2. If" in notes[-1]


@pytest.mark.parametrize(
    ("name", "root", "module"),
    [("toyconv", ".", "toyconv"), ("toy-conv", "src", "toy_conv"), ("acme-toyconv", "python", "toyconv")],
)
def test_a_checkout_is_entered_at_its_import_root(tmp_path, name, root, module):
    write_package(tmp_path / root, name=module)
    (tmp_path / "src" / module).mkdir(parents=True, exist_ok=True)  # C++ sources, as in TVM
    beneath = Environment(overlays=("/beneath",))
    assert lay_over(beneath, [f"{name}@{tmp_path}"], print).overlays == (str(tmp_path / root), "/beneath")


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        (["toyconv"], "NAME==VERSION or NAME@PATH"),
        (["toyconv>=1"], "NAME==VERSION or NAME@PATH"),
        (["--index-url==1"], "NAME==VERSION or NAME@PATH"),
        (["toyconv==latest"], "is no version"),
        (["toyconv==1", "ToyConv==2"], "twice"),
        (["toyconv@missing"], "no such folder"),
        (["toyconv@index"], "no module of toyconv"),
        (["toyconv==9"], "Cannot install toyconv==9"),
    ],
)
def test_bad_requests(index, monkeypatch, requests, message):
    monkeypatch.chdir(index.parent)
    with pytest.raises(DifftestError, match=message):
        lay_over(Environment(), requests, print)
