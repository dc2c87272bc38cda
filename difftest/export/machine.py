"""What a report says of the machine, and what it leaves out of a log."""

import platform
import re
import tempfile
from pathlib import Path

# Folders of the machine that made a report mean nothing to its reader, and may name people.
_FOLDERS = re.compile(
    r"""(?<![\w.:/])/(?:[^\s"'/:]+/)+?(?:site-packages/|(?=difftest/(?:backends/|worker/))|(?=python3\.\d+/(?!site-packages)))"""
)
_CPU_INFO = Path("/proc/cpuinfo")


def without_folders(log: str, *own: str) -> str:
    """`own` are more folders, whose files are named from there."""
    for folder in own:
        log = log.replace(f"{folder}/", "")
    log = _FOLDERS.sub("", log)
    for other, short in ((Path.cwd(), ""), (Path.home(), "~/"), (tempfile.gettempdir(), "$TMPDIR/")):
        log = re.sub(rf"(?:(?<![\w./])|(?<=\s-[IL])){re.escape(str(other))}/", short, log)
    return log


def system() -> str:
    if platform.system() == "Darwin":
        return f"macOS {platform.mac_ver()[0]}"
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


def processor() -> str:
    """With its widest vector instructions, by which runtimes choose their kernels."""
    text = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    name = re.search(r"^model name\s*: (.*)", text, re.MULTILINE)
    widest = next((flag for flag in ("amx_tile", "avx512f", "avx2") if f" {flag}" in text), "")
    return ", ".join(filter(None, (name and name[1], platform.machine(), widest)))
