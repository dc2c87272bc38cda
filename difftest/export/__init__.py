"""A finding as a folder for its maintainer: a script and the text of an issue."""
