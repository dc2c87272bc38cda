import shlex

import pytest

from difftest.backends.specs import Command, command_in, flags_for
from difftest.errors import InvalidInput
from difftest.settings import load_settings
from tests.programs.support import FILES


@pytest.mark.parametrize(
    ("start", "name"),
    [("./build/my-runtime", "my-runtime"), ("python3.11 -u tools/run.py", "run"), ("'./my café'", "my_café")],
)
def test_the_default_name(start, name):
    assert Command.parse(f"{start} {FILES}").name == name


def test_a_spec_keeps_every_word():
    words = (
        "./a b",
        "it's",
        "--in={inputs}/0.npy",
        "$HOME;",
        '{"a": 1}',
        "x.py:f",
        "",
        "{model}",
        "{outputs}",
    )
    command = Command.parse(shlex.join(words), "mine")
    assert command_in(command.spec) == Command("mine", words)
    assert Command.parse(flags_for(command.spec)[-1]).words == words
    filled = command.filled({"model": "{outputs}", "inputs": "in put", "outputs": "o"})
    assert filled == [*words[:2], "--in=in put/0.npy", *words[3:7], "{outputs}", "o"]


@pytest.mark.parametrize(
    ("text", "name", "remedy"),
    [
        ("./rt {model} {inputs} {output}", None, r"lacks \{outputs\}"),
        ("", None, "Write it like"),
        (f"./rt '{FILES}", None, "Quote it"),
        (["./rt"], None, "must be text"),
        (f"./rt {FILES}", "../up", "only letters"),
    ],
)
def test_a_bad_command(text, name, remedy):
    with pytest.raises(InvalidInput, match=remedy):
        Command.parse(text, name)


def test_a_settings_file_names_files_from_its_folder(tmp_path, monkeypatch):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/rt").touch()
    (tmp_path / "difftest.toml").write_text(f'command = "build/rt build {FILES}"\nname = "mine"')
    monkeypatch.chdir(tmp_path / "build")
    (spec,) = load_settings().backend
    assert command_in(spec) == Command("mine", (f"{tmp_path}/build/rt", "build", *FILES.split()))
