"""From failing cases to findings: reduce, find the trigger, diagnose. It runs no process itself."""
