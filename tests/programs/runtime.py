"""ONNX Runtime as a program: runtime.py MODEL INPUTS OUTPUTS [WORD=FAULT]...

Each fault is planted for the models whose file holds that word, such as the name of an attribute.
"""

import os
import signal
import sys
import time
from pathlib import Path

print("error checking is on", file=sys.stderr)  # it says so for every model
model, inputs, outputs = map(Path, sys.argv[1:4])
content = model.read_bytes()
planted = (word.split("=") for word in sys.argv[4:])
fault = next((fault for word, fault in planted if word.encode() in content), "")
first = outputs / "0.npy"

if fault.startswith("error"):
    sys.exit(f"planted failure {fault[5:]}\ninference failed")
if fault.startswith("assert"):
    print(f"runtime: cell.c:12: step: Assertion `{fault[6:]}' failed.", file=sys.stderr, flush=True)
    os.abort()
if fault == "segfault":
    print("entering the kernel", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGSEGV)
if fault == "refuse" or b"layout" in content:
    print("this attribute is not supported", file=sys.stderr)
    sys.exit(3)
if fault == "hang":
    time.sleep(3600)
while fault == "flood":
    sys.stdout.write("still going\n" * 100_000)
with first.open("wb") as file:
    while fault == "endless":
        file.write(bytes(2**20))
        time.sleep(0.001)

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402

session = onnxruntime.InferenceSession(content)
feeds = {port.name: np.load(inputs / f"{number}.npy") for number, port in enumerate(session.get_inputs())}
results = session.run(None, feeds)
results += results[:1] if fault == "extra" else []
for number, result in enumerate(results):
    np.save(outputs / f"{number}.npy", result + 0.25 if fault == "wrong" else result)
whole = first.read_bytes()
spoilt = {"truncated": whole[:-2], "empty": b"", "padded": whole + bytes(8), "text": b"0.25 0.5 0.75 1.0\n"}
first.write_bytes(spoilt.get(fault, whole))
if fault == "missing":
    first.unlink()
if fault == "pickle":
    np.save(first, np.array([{}]))
if fault == "big-endian":
    np.save(first, np.asfortranarray(results[0].astype(">f4")))
