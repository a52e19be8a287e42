"""Measuring configurations: where, on which jobs, and with how much effort."""
