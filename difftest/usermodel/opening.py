"""From the words of a command line to a model that is ready to be run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from difftest.backends.catalogue import BUILT_IN, find_module, remedy_for_module
from difftest.campaign.session import Session
from difftest.case.sources import KERAS, ONNX, PYTORCH, SOURCES
from difftest.errors import DifftestError, InvalidInput
from difftest.files import naming
from difftest.modelfiles.keras_file import copy_keras
from difftest.modelfiles.sample import MAX_MODEL_BYTES, TFLITE, Sample
from difftest.runtime.progress import Progress
from difftest.runtime.scratch import private_scratch
from difftest.usermodel.original import Hosted, Original
from difftest.usermodel.trusted import Trusted

LITERT = "difftest.backends.litert_file:on_litert"
# Whether a backend is started for an ONNX file. Any other model needs one even to be opened.
ALWAYS, WHERE_INSTALLED, NEVER = "always", "where installed", "never"
# The first of each that is installed.
_TRUSTED = {ONNX: ("onnx-to-onnxruntime",), KERAS: ("keras", "keras-torch"), PYTORCH: ("torch",)}
_TRUSTED_OPTIONS = {"onnx-to-onnxruntime": {"optimize": False}, LITERT: {"xnnpack": False}}
_SUFFIXES = {".onnx": ONNX, ".keras": KERAS, ".tflite": TFLITE}
_PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".bin", ".jit", ".pt2")
_OTHER_MODELS = (".h5", ".hdf5", ".pb", ".safetensors", ".ort", ".py")
_KINDS = "Name an .onnx or .keras file, or file.py:function that returns a PyTorch module and its inputs."


def names_a_model(path: Path) -> bool:
    """Or a file that is meant as one."""
    has_the_suffix = path.suffix.lower() in (*_SUFFIXES, *_PICKLES, *_OTHER_MODELS)
    return (has_the_suffix or _is_function(str(path))) and not path.is_dir()


def _is_function(spec: str) -> bool:
    return spec.rpartition(":")[0].endswith(".py")


def check_export(spec: str) -> None:
    with naming(spec):
        if _SUFFIXES.get(Path(spec).suffix.lower()) not in (ONNX, TFLITE):
            raise InvalidInput("The export must be an .onnx or .tflite file. Name the original first.")


def check_not_tflite(spec: str) -> None:
    if _SUFFIXES.get(Path(spec).suffix.lower()) == TFLITE:
        raise InvalidInput(
            f"{spec}: A .tflite file can only be held against its original or a record. "
            "Run `difftest compare ORIGINAL EXPORTED`."
        )


def as_installed(session: Session) -> Session:
    """--env and --with are meant for the backend under test."""
    return session.changed(env=None, overlays=(), require=(), timeout=None)


def source_of(spec: str) -> str:
    path = Path(spec.rpartition(":")[0] if _is_function(spec) else spec)
    suffix = path.suffix.lower()
    if not (_is_function(spec) or suffix in _SUFFIXES):
        raise InvalidInput(
            f"Such a file holds a pickle, which would run code. {_KINDS}" if suffix in _PICKLES else _KINDS
        )
    if not path.is_file():
        raise InvalidInput(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InvalidInput(
            f"It is over the limit of {MAX_MODEL_BYTES // 2**30} GB. Save its recurrent part alone."
        )
    return _SUFFIXES.get(suffix, PYTORCH)


def _checked(spec: str, source: str, scratch: Path, progress: Progress) -> Callable[[Trusted], Original]:
    """Whatever can be refused without a worker is refused here. Only a copy of the file is ever used."""
    if source == ONNX:
        if not find_spec("onnx"):
            raise DifftestError(f"An ONNX file needs onnx. {remedy_for_module('onnx')}")
        from difftest.modelfiles.onnx_file import read_onnx
        from difftest.usermodel.onnx_original import OnnxOriginal

        model = read_onnx(Path(spec))
        return lambda trusted: OnnxOriginal(model, trusted, scratch, progress)
    if source == KERAS:
        copy_keras(Path(spec), copy := scratch / "model.keras")
        whole = Sample(KERAS, str(copy))
    elif source == TFLITE:
        if not find_module("ai_edge_litert"):
            raise DifftestError(f"A .tflite file needs LiteRT. {remedy_for_module('ai_edge_litert')}")
        if (content := Path(spec).read_bytes())[4:8] != b"TFL3":
            raise InvalidInput("This is no TFLite model. Copy or convert it again.")
        (copy := scratch / "model.tflite").write_bytes(content)
        whole = Sample(TFLITE, str(copy))
    else:
        file, _, function = spec.rpartition(":")
        whole = Sample(PYTORCH, str(scratch / "state.npz"), function=f"{Path(file).resolve()}:{function}")
    return lambda trusted: Hosted(whole, trusted, scratch, progress)


@contextlib.contextmanager
def opened(spec: str, session: Session, against: str | None = None, runs: str = ALWAYS) -> Iterator[Original]:
    with contextlib.ExitStack() as stack:
        scratch, progress = stack.enter_context(private_scratch()), session.progress
        stack.callback(progress.begin, "")
        with naming(spec):
            try:
                make = _checked(spec, source := source_of(spec), scratch, progress)
            except OSError as error:
                raise InvalidInput(f"{error.strerror}. Check the file.") from None
        progress.begin("loading the model")
        name = against or _trusted_with(source, runs)
        runner = stack.enter_context(as_installed(session).started(name)) if name else None
        if runner and runner.declaration.source != source:
            title = SOURCES[source].title if source in SOURCES else "a .tflite file"
            raise InvalidInput(f"--against {name} does not start from {title}. Name a backend that does.")
        with naming(spec):
            original = make(Trusted(runner, {} if against else _TRUSTED_OPTIONS.get(name, {})))
        yield original


def _trusted_with(source: str, runs: str) -> str:
    if source == TFLITE:
        return LITERT
    installed = [name for name in _TRUSTED[source] if BUILT_IN[name].is_importable]
    if source == ONNX and (runs == NEVER or (runs == WHERE_INSTALLED and not installed)):
        return ""
    return (installed or _TRUSTED[source])[0]
