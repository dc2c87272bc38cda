"""What a bug is, when two are the same, and what is kept of them between runs."""
