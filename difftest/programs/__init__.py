"""Converters that are programs: `--command`, and what a Python adapter needs to run one."""
