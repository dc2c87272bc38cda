"""Findings for people: the terminal, and reports to send to a converter's maintainers."""
