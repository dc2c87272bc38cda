"""`toyconv`: a tiny converter library, as wheels in a local index and as a checkout."""

import sys
import zipfile

from difftest.runtime.environments import side
from difftest.runtime.environments.pythons import python_in

CORRECT = "def finish(outputs):\n    return outputs\n"
WRONG = "def finish(outputs):\n    return [2 * output for output in outputs]\n"
RAISES = "def finish(outputs):\n    raise KeyError('unrelated')\n"
NO_IMPORT = "raise ImportError('built for another machine')\n"

# Needs only NumPy, so its workers start quickly.
ADAPTER = """
import difftest
import toyconv
from difftest.network.reference import Reference

@difftest.backend(name="toy")
def convert(model):
    reference = Reference(model.case, model.weights, "float32")
    return lambda **inputs: toyconv.finish(list(reference(inputs).values()))
"""


def write_wheel(index, version, source=CORRECT, name="toyconv", requires=(), command=None):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if command:
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{name} = {command}\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = index / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


def write_package(root, source=CORRECT, name="toyconv"):
    (root / name).mkdir(parents=True, exist_ok=True)
    (root / name / "__init__.py").write_text(source)


def use_local_index(tmp_path, monkeypatch):
    """An empty folder that is pip's and uv's only index, with an empty cache for difftest."""
    index = tmp_path / "index"
    index.mkdir()
    for tool in ("PIP", "UV"):
        monkeypatch.setenv(f"{tool}_NO_INDEX", "1")
        monkeypatch.setenv(f"{tool}_FIND_LINKS", str(index))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("DIFFTEST_CACHE_DIR", str(tmp_path / "cache"))
    return index


def pretend_created(recipe):
    python = python_in(side.location(recipe))
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
