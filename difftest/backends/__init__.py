"""The decorator, the catalogue, and one file per converter. Only workers import those files.

An exported script may hold a copy of them, so keep to the rules in docs/backends.md ("Stand-alone scripts").
"""
