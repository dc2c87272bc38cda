"""The decorator, the catalogue, and one file per converter. Only workers import those files.

Exported scripts are made from them, so keep to the rules in docs/backends.md ("Stand-alone scripts").
"""
