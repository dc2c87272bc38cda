import sys

import pytest

from difftest.runtime.environments import installer
from tests.environments.toy import write_wheel


def publish(folder, versions, yanked=()):
    """The address of an index in the simple format, which can say that a release is yanked."""
    (folder / "toyconv").mkdir(parents=True)
    wheels = {version: write_wheel(folder / "toyconv", version).name for version in versions}
    links = (f'<a href="{name}"{" data-yanked" * (one in yanked)}>{name}</a>' for one, name in wheels.items())
    (folder / "toyconv" / "index.html").write_text(f"<!DOCTYPE html>{''.join(links)}")
    return folder.as_uri()


@pytest.fixture
def indexes(tmp_path, monkeypatch):
    """pip and uv each have their own."""
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_INDEX_URL": publish(tmp_path / "pip", ["1.0", "1.1", "1.10", "2.0rc1"], yanked=["1.1"]),
        "UV_NO_CONFIG": "1",
        "UV_DEFAULT_INDEX": publish(tmp_path / "uv", ["3.0", "3.1"]),
        "PIP_QUIET": "3",
    }.items():
        monkeypatch.setenv(name, value)


def releases():
    return list(map(str, installer.published_releases(sys.executable, "toyconv")))


def test_yanked_releases_are_listed_and_install_however_quiet_pip_is(indexes, tmp_path):
    assert releases() == ["1.0", "1.1", "1.10"]
    installer.install(sys.executable, ["toyconv==1.1"], bare=True, target=tmp_path / "target")
    assert (tmp_path / "target" / "toyconv-1.1.dist-info").exists()


def test_releases_come_from_uvs_index_where_uv_installs(indexes, tmp_path, monkeypatch):
    monkeypatch.setattr(installer, "_installs_with_uv", lambda python: True)
    assert releases() == ["3.0", "3.1"]
    installer.install(sys.executable, ["toyconv==3.0"], bare=True, target=tmp_path / "target")
    assert (tmp_path / "target" / "toyconv-3.0.dist-info").exists()


def test_an_install_that_never_ends_is_stopped(monkeypatch):
    endless = [sys.executable, "-c", "import time; time.sleep(3600)"]
    monkeypatch.setattr(installer, "_install_command", lambda python: endless)
    monkeypatch.setattr(installer, "INSTALL_SECONDS", 0.06)
    with pytest.raises(installer.InstallError, match="It was stopped after"):
        installer.install(sys.executable, ["toyconv"])
