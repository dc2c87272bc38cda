"""`python -m tools.lowest_extras FILE` writes pip constraints that hold each extra at its lower bounds."""

import sys
from pathlib import Path

from packaging.requirements import Requirement

from difftest.files import read_toml

ROOT = Path(__file__).parent.parent


def requirements() -> list[Requirement]:
    """The packages of every extra but `dev`, once for each extra that names them."""
    project = read_toml(ROOT / "pyproject.toml")["project"]
    extras = project["optional-dependencies"]
    named = [Requirement(line) for extra in extras if extra != "dev" for line in extras[extra]]
    return [one for one in named if one.name != project["name"]]


def lower_bound(requirement: Requirement) -> str | None:
    return next((one.version for one in requirement.specifier if one.operator == ">="), None)


def pins() -> dict[str, str]:
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    return {name: version for name, _, version in (line.partition("==") for line in lines) if version}


def constraints() -> str:
    versions = {one.name: lower_bound(one) for one in requirements()}
    versions["torch"] = pins()["torch"]  # `tox run -e lowest` tries its bound
    # ncnn needs opencv-python, whose `cv2` overwrites that of the headless build.
    versions["opencv-python"] = versions["opencv-python-headless"]
    return "".join(f"{name}=={version}\n" for name, version in versions.items())


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(constraints())
