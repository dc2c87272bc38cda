from difftest.runtime.environments import side
from difftest.runtime.environments.recipes import LEGACY
from tests.environments.toy import pretend_created
from tests.support import difftest, difftest_json


def test_list_and_remove(index, tmp_path):
    pretend_created(LEGACY)
    (tmp_path / "difftest.toml").write_text('environments = { mine = "build/bin/python" }')

    _, listing = difftest_json("env", "list", cwd=tmp_path)

    statuses = {name: entry["status"] for name, entry in listing["environments"].items()}
    assert (statuses["legacy"], statuses["mine"]) == ("ready", "named in the settings")
    assert "difftest env create relay" in statuses["relay"]
    assert difftest("env", "remove", "legacy", cwd=tmp_path).returncode == 0
    assert not side.location(LEGACY).exists()


def test_a_misspelt_name_stops_create_before_anything_is_installed(index, tmp_path):
    process = difftest("env", "create", "legacy", "rely", cwd=tmp_path)
    assert process.returncode == 2
    assert "Did you mean 'relay'?" in process.stderr
    assert not (tmp_path / "cache").exists()
