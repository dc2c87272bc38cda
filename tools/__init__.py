"""Scripts that write the repository's generated pages: `./dev pages`."""
