"""The table that says whether a model runs on a runtime, and the page of conformance by feature."""
