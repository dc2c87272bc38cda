"""The measurements behind docs/benchmarks.md. Run them with `tox -e bench`."""
