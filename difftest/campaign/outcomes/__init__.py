"""Changes of behaviour on one case: against the record, or between two releases."""
