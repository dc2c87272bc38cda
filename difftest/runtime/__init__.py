"""Processes: workers that run cases, and the one that generates them."""
