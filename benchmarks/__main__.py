"""`python -m benchmarks [NAME]...`: run the benchmarks, and exit 1 if one misses its target."""

import importlib
import sys

NAMES = (
    *("real_bugs", "exporting"),
    *("discovery", "deployment", "separation", "grouping", "reds", "gating", "shrinking", "declining"),
    *("large_shrink", "alarms", "large", "overhead", "scaling", "flatness", "cluster", "agreement"),
    *("models", "model_sizes", "cures", "exports"),
)


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
    missed = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        if not importlib.import_module(f"benchmarks.{name}").main():
            missed.append(name)
    sys.exit(f"\nMissed its target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
