"""A finding as a script. The writers, one file per source, give a `Program`, and `wrapping` its text."""
