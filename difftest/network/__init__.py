"""What a case computes: its structure, its numbers, the reference, and a builder per framework."""
