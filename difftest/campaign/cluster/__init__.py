"""A campaign on Dask distributed. One task is one seeded local campaign."""
