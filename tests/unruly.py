"""Backends that misbehave as processes do. Most are right until a case has two layers."""

import contextlib
import ctypes
import itertools
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np

import difftest
from benchmarks.port import Port
from tests.clock import spend

forkable = difftest.backend(forkable=True)  # a fresh process then takes milliseconds


def when_stacked(name, misbehave, stage="convert", **declaration):
    @difftest.backend(name=name, **{"forkable": True, **declaration})
    def convert(model):
        if model.case.layers >= 2 and stage == "convert":
            misbehave()

        def run(**inputs):
            if model.case.layers >= 2 and stage == "run":
                misbehave()
            return Port(model)(**inputs)

        return run

    return convert


def _allocate():
    held = []
    while True:
        held.append(np.ones(2**21))


def _flood():
    while True:
        sys.stdout.write("x" * 2**16)


def _spin():
    while True:
        pass


def _spin_in_stages():
    while True:
        with difftest.stage("pass"):
            pass


def _crash_with_a_child():
    print(subprocess.Popen(["sleep", "3600"]).pid, flush=True)
    os.abort()


def _fail_deep():
    try:
        {}["weight"]
    except KeyError as error:
        raise RuntimeError("conversion failed\n" + "noise\n" * 500) from error


correct = when_stacked("correct", lambda: None)
never_forked = when_stacked("never-forked", lambda: None, forkable=False)
segfaults = when_stacked("segfaults", lambda: ctypes.string_at(0), stage="run")
crashes_with_a_child = when_stacked("crashes-with-a-child", _crash_with_a_child)
damages_memory = when_stacked(
    "damages-memory",
    lambda: os.kill(os.getpid(), (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)[os.getpid() % 3]),
)
exits = when_stacked("exits", lambda: os._exit(0))
sleeps = when_stacked("sleeps", lambda: spend(3600))
spins = when_stacked("spins", _spin, stage="run")
spins_in_stages = when_stacked("spins-in-stages", _spin_in_stages)
allocates = when_stacked("allocates", _allocate)
floods = when_stacked("floods", _flood)
stuck_printing = when_stacked("stuck-printing", lambda: (print("x" * 2**23), spend(3600)))
chatters = when_stacked("chatters", lambda: os.write(1, b"\x00\xff{" * 2**21))
raises = when_stacked("raises", _fail_deep)
slow_to_warm = when_stacked("slow-to-warm", lambda: None, warm_up=lambda: spend(1.5))
never_warm = when_stacked("never-warm", lambda: None, warm_up=lambda: time.sleep(3600))
narrow = when_stacked("narrow", lambda: None, supports={"layers": [1], "cell": ["gru"]})

_conversions = itertools.count()
_seen = []


@forkable
def slow_first_case(model):
    spend(1.5 if next(_conversions) == 0 else 0)
    return Port(model)


@forkable
def killed_once(model):
    if next(_conversions) == 1:
        os.kill(os.getpid(), 9)
    return Port(model)


@difftest.backend
def leaks(model):
    _seen.append(np.ones(2**23))  # 64 MB
    raise difftest.Unsupported(str(os.getpid()))


@forkable
def slow(model):
    spend(1)
    return Port(model)


@forkable
def waits(model):
    while not os.path.exists("go"):
        time.sleep(0.01)
    return Port(model)


@difftest.stage("exporter")
def _export(model):
    if not model.case.bias:
        raise KeyError("bias")
    if model.case.batch > 1:
        os.abort()
    return model


@forkable
def staged(model):
    run = Port(_export(model))
    with difftest.stage("runtime"):
        if model.case.layers > 1:
            raise KeyError("layers")
    with contextlib.suppress(KeyError), difftest.stage("optimiser"):
        raise KeyError("it is optional")
    return run if model.case.steps == 1 else lambda **inputs: {}["steps"]


@forkable
def blows_up(model):
    spend(3600 if model.case.layers >= 4 else 0.02 * model.case.layers)
    return Port(model)


def _off(run, output=0):
    return lambda **inputs: [array + 0.5 * (index == output) for index, array in enumerate(run(**inputs))]


@forkable
def poisoned(model):
    """Wrong for good once the process has converted a model without biases."""
    wrong = bool(_seen)
    if not model.case.bias:
        _seen.append(model.case)
    return _off(Port(model)) if wrong else Port(model)


@forkable
def first_only(model):
    """The first stacked model of a process is wrong, and later ones raise."""
    if model.case.layers < 2:
        return Port(model)
    if next(_conversions):
        raise ValueError("already registered")
    return _off(Port(model))


@forkable
def poisoned_and_wrong(model):
    """Each stacked model after the first raises. The first is wrong if it has no biases."""
    if model.case.layers >= 2 and next(_conversions):
        raise ValueError("already registered")
    return _off(Port(model)) if model.case.layers >= 2 and not model.case.bias else Port(model)


@difftest.backend(supports={"dtype": ["float32", "float64"]}, forkable=True)
def wrong_and_imprecise(model):
    """Two bugs that no formula tells apart: one of stacked models, and a slight one of float64."""
    size = 0.3 if model.case.layers >= 2 else 1e-7 * (model.case.dtype == "float64")

    def run(**inputs):
        outputs = Port(model)(**inputs)
        return [one + (size * (1.5 + np.sin(1e3 * one))).astype(one.dtype) for one in outputs]

    return run


@forkable
def flaky(model):
    """The tosses are the same in every run, and go on from one process to the next."""
    with open("tosses", "ab") as tosses:
        tosses.write(b".")
        heads = random.Random(tosses.tell()).random() < 0.5
    return _off(Port(model)) if model.case.layers >= 2 and heads else Port(model)


@difftest.backend(options={"fast": [False, True], "opset": [20, 17]}, forkable=True)
def switchable(model):
    return _off(Port(model), 1) if model.options["fast"] else Port(model)


@forkable
def refuses_stacks(model):
    if model.case.layers >= 2:
        raise difftest.Unsupported("one layer only")
    return Port(model)


@forkable
def reports_variables(model):
    raise difftest.Unsupported(os.environ["ORT_DISABLE_TELEMETRY"] + str(sys.modules["openvino_telemetry"]))


@forkable
def declines_the_neighbour(model):
    """The error's trigger cannot rule out the layout in which the values are wrong."""
    case = model.case
    if not case.bias and case.layout == "batch_first":
        raise ValueError("no bias")
    if not case.bias and case.layers == 1:
        raise difftest.Unsupported("no bias")
    return Port(model) if case.bias else _off(Port(model))


def _refuse():
    raise ValueError("no stacks")


declares_stacks = when_stacked("declares-stacks", _refuse, declines={"layers >= 2": "it has one layer"})
learnt_stacks = when_stacked("learnt-stacks", lambda: None, declines={"layers >= 2": "it has one layer"})


@difftest.backend(declines={"layers >= 2": None}, forkable=True)
def stopped_refusing(model):
    return _off(Port(model)) if model.case.layers >= 3 else Port(model)


@difftest.backend(forkable=True, supports={"steps": range(1, 5), "layers": [1, 2], "batch": [1, 2]})
def dies_later(model):
    """Stacked layers damage memory. That ends the process at once, or on a later case."""
    damaged = bool(_seen)
    if model.case.layers > 1 and model.case.seed < 10:
        os.abort()
    if model.case.layers > 1:
        _seen.append(model.case)
    elif damaged:
        os.abort()
    return Port(model)


@forkable
def returns_nothing_later(model):
    """After stacked layers it looks like an adapter that forgot its `return`."""
    damaged = bool(_seen)
    if model.case.layers > 1:
        _seen.append(model.case)
    return None if damaged else Port(model)


@difftest.backend(forkable=True, supports={"direction": ["forward", "reverse", "bidirectional"]})
def crashes_in_two_ways(model):
    return Port(model) if model.case.direction == "forward" else lambda **inputs: os.abort()
