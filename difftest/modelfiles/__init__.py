"""A user's own model: read it safely, lift its recurrent layers to cases, and take parts out of it."""
