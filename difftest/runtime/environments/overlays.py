"""`--with`: lay another release, or a checkout, over an environment without changing it."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from difftest.errors import DifftestError, InvalidInput
from difftest.runtime.environments.cache import Notify, build_once, cache_dir, fingerprint
from difftest.runtime.environments.environment import Environment
from difftest.runtime.environments.installer import install
from difftest.runtime.environments.pythons import Interpreter, ask

_REQUEST = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._-]*)\s*(==|@)\s*(\S.*?)\s*")
# Where projects keep their import root; TVM's is python/.
_SOURCE_FOLDERS = ("src", "python", ".", "lib")
# Another index can hold other code under the same version.
_INDEX_VARIABLES = re.compile(r"(PIP|UV)_\w*(INDEX|FIND_LINKS)\w*")


class Request(NamedTuple):
    package: str
    version: Version | None = None
    checkout: Path | None = None


def parse_request(text: str) -> Request:
    match = _REQUEST.fullmatch(text)
    if not match:
        raise InvalidInput(f"--with takes NAME==VERSION or NAME@PATH, not {text!r}.")
    name, operator, value = match.groups()
    if operator == "@":
        return Request(name, checkout=Path(os.path.expanduser(value)))
    try:
        return Request(canonicalize_name(name), version=Version(value))
    except InvalidVersion:
        raise InvalidInput(f"--with {text}: {value!r} is no version. Name one, such as 1.4.2.") from None


def lay_over(environment: Environment, requests: Sequence[str], notify: Notify) -> Environment:
    if not requests:
        return environment
    parsed = [parse_request(text) for text in requests]
    packages = [canonicalize_name(request.package) for request in parsed]
    for package in packages:
        if packages.count(package) > 1:
            raise InvalidInput(f"--with names {package} twice. Keep one.")
    interpreter = _interpreter(environment)
    beneath = [*environment.overlays, *interpreter.path]
    folders = [
        str(_import_root(request.package, request.checkout, beneath))
        if request.checkout
        else str(_release(f"{request.package}=={request.version}", environment.python, interpreter, notify))
        for request in parsed
    ]
    for text, request, folder in zip(requests, parsed, folders, strict=True):
        if request.version and (unmet := list(_unmet(folder, [*folders, *beneath], interpreter))):
            notify(f"{text} asks for {', '.join(unmet)}. If it fails to import, add those with --with.")
    return dataclasses.replace(
        environment,
        overlays=(*folders, *environment.overlays),
        requests=(*environment.requests, *requests),
    )


def with_whole_releases(environment: Environment, pins: Sequence[str], notify: Notify) -> Environment:
    """Each with its dependencies, as someone who upgrades would get it."""
    interpreter = _interpreter(environment)
    folders = (str(_release(pin, environment.python, interpreter, notify, bare=False)) for pin in pins)
    return dataclasses.replace(environment, overlays=(*folders, *environment.overlays))


def _interpreter(environment: Environment) -> Interpreter:
    if interpreter := ask(environment.python):
        return interpreter
    raise DifftestError(f"{environment.python} does not run. Name a working Python with --env.")


def provides(folders: Sequence[str], module: str) -> bool:
    """Whether a top-level module or regular package lies in one of `folders`."""
    spec = PathFinder.find_spec(module, list(folders))
    return spec is not None and spec.origin is not None


def _release(pin: str, python: str, interpreter: Interpreter, notify: Notify, bare: bool = True) -> Path:
    """`bare` leaves out dependencies: they can be gigabytes, and would blur what is being compared."""
    indexes = sorted(item for item in os.environ.items() if _INDEX_VARIABLES.fullmatch(item[0]))
    name = f"{pin.replace('==', '-')}-{fingerprint(interpreter.version, interpreter.build, indexes)}"

    def fill(draft: Path) -> None:
        notify(f"Installing {pin} into difftest's cache")
        install(python, [pin], bare=bare, target=draft)

    return build_once(cache_dir() / "releases" / (name if bare else f"{name}-whole"), fill, notify)


def _unmet(folder: str, path: list[str], interpreter: Interpreter) -> Iterator[str]:
    """The requirements of the release in `folder` that nothing on `path` meets."""
    for release in metadata.distributions(path=[folder]):
        for text in release.requires or ():
            try:
                wanted = Requirement(text)
            except InvalidRequirement:
                continue
            if wanted.marker and not wanted.marker.evaluate({"python_version": interpreter.version}):
                continue
            found = next(iter(metadata.distributions(name=wanted.name, path=path)), None)
            if found and not wanted.specifier.contains(found.version, prereleases=True):
                yield f"{wanted.name}{wanted.specifier} (found {found.version})"
            elif not found and not provides(path, wanted.name):  # tensorflow-cpu stands in for tensorflow
                yield f"{wanted.name}{wanted.specifier}"


def _import_root(package: str, checkout: Path, beneath: list[str]) -> Path:
    if not checkout.is_dir():
        raise InvalidInput(f"--with {package}@{checkout}: there is no such folder. Name a local checkout.")
    checkout = checkout.resolve()
    roots = [checkout / folder for folder in _SOURCE_FOLDERS]
    for module in _module_names(package, beneath):
        for root in roots:
            if provides([str(root)], module):
                return root
        if checkout.name == module and (checkout / "__init__.py").is_file():
            return checkout.parent
    raise InvalidInput(
        f"--with {package}@{checkout}: no module of {package} is in that folder, or in its src, python or "
        "lib. Name the checkout's top folder, and use the name that you import as NAME."
    )


def _module_names(package: str, path: list[str]) -> Iterator[str]:
    """What a distribution may be imported as, most likely first."""
    words = canonicalize_name(package).split("-")
    yield from (package, "_".join(words))
    for installed in metadata.distributions(name=package, path=path):
        inits = (file for file in installed.files or () if file.parts[1:] == ("__init__.py",))
        yield from (file.parts[0] for file in inits if file.parts[0] != "tests")
    yield from (words[-1], words[0])  # apache-tvm, tensorflow-cpu
