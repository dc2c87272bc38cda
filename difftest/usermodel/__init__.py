"""From a user's own model to a finding: run it whole, find what goes wrong first, and reduce that."""
