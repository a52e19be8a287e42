"""A scheduler's present queue: what runs, what waits, and what has just ended."""
