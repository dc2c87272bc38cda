import pytest

from tests.support import difftest, own_backend, planted_backend
from tools import fuzz


def test_silent_wrong_results_are_listed_first(tmp_path):
    backends = ("-b", own_backend("raises"), "-b", planted_backend("OnlyTopState"))
    process = difftest("run", *backends, "--max-cases", 8, "--seed", 1, cwd=tmp_path)
    silent, loud = process.stdout.split("Wrong results without an error")[1].split(
        "Errors, crashes and hangs"
    )
    assert "OnlyTopState: " in silent and "raises: " in loud and "raises: " not in silent


@pytest.mark.parametrize(
    ("arguments", "added"),
    [([], ("--backend", "--max-cases")), (["--max-time=9m"], ("--backend",)), (["-b", "tvm"], ())],
)
def test_dev_fuzz_chooses_only_what_the_user_has_not(arguments, added):
    words = [word for word in fuzz.with_defaults(arguments) if word not in arguments]
    assert {word.partition("=")[0] for word in words} == set(added)


def test_dev_fuzz_exits_1_on_a_finding_and_closes_with_what_to_do_next(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as end:
        fuzz.main(["-b", planted_backend("OnlyTopState"), "--max-cases", "8", "--seed", "1"])
    assert end.value.code == 1
    assert "difftest export ID" in capsys.readouterr().out.split("What to do next")[1]
