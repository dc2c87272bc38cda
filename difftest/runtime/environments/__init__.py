"""Where a worker runs: this interpreter or a side environment, with other releases laid over it."""
