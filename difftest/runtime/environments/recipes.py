"""The side environments that `difftest env create` can make."""

from __future__ import annotations

from dataclasses import dataclass

from difftest.errors import InvalidInput, suggest


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    size: str  # on disk, told before anything is installed
    python: str
    packages: tuple[str, ...] = ()
    bare_packages: tuple[str, ...] = ()  # installed without the dependencies that they declare
    base: Recipe | None = None  # if set, this recipe is only a folder of `bare_packages` laid over that one
    note: str = ""  # what reports must say about `noted_module`
    noted_module: str = ""


LEGACY = Recipe(
    name="legacy",
    summary="PyTorch 1.12, TensorFlow 2.8, RETURNN and pytorch-to-returnn of April 2022",
    size="3 GB",
    python="3.10",
    packages=(
        "torch==1.12.1",
        "tensorflow-cpu==2.8.4",
        "numpy==1.23.5",
        "protobuf==3.19.6",
        "setuptools==79.0.1",
        "better_exchook==1.20260812.120953",
    ),
    bare_packages=("returnn==1.20220407.140523", "pytorch-to-returnn==1.20220408.110245"),
)

RELAY = Recipe(
    name="relay",
    summary="legacy, and TVM 0.16 with Relay from hhb-tvm, a third party's fork",
    size="0.4 GB more than legacy",
    python=LEGACY.python,
    bare_packages=(
        "hhb-tvm==3.2.3",
        "attrs==26.1.0",
        "cloudpickle==3.1.3",
        "decorator==5.3.2",
        "ml-dtypes==0.5.4",
        "psutil==7.2.2",
        "scipy==1.15.3",
        "tornado==6.5.10",
        # hhb-tvm imports these two and does not declare them.
        "tflite==2.18.0",
        "tqdm==4.70.2",
    ),
    base=LEGACY,
    note="TVM here is hhb-tvm 3.2.3, a third party's fork of Apache TVM 0.16, and no Apache release.",
    noted_module="tvm",
)

EXECUTORCH = Recipe(
    name="executorch",
    summary="ExecuTorch 1.6, and the PyTorch that it is built for",
    size="6 GB",
    python="3.11",
    packages=("executorch==1.6.0", "torch==2.15.0"),
)

LITERT_TORCH = Recipe(
    name="litert-torch",
    summary="LiteRT Torch 0.10, and the older LiteRT that it asks for",
    size="2.2 GB, or 7 GB with PyTorch's CUDA build",
    python="3.11",
    packages=("litert-torch==0.10.0", "torch==2.13.0"),
)

ONNX2TF = Recipe(
    name="onnx2tf",
    summary="onnx2tf 2.6 on Python 3.12, with its own pins of ONNX and LiteRT",
    size="0.7 GB",
    python="3.12",
    packages=("onnx2tf==2.6.9",),
)

RECIPES = {recipe.name: recipe for recipe in (LEGACY, RELAY, EXECUTORCH, LITERT_TORCH, ONNX2TF)}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InvalidInput(f"There is no side environment {name!r}. {suggest(name, RECIPES)}")
    return RECIPES[name]
