"""From what a backend returned to a verdict."""
