"""Slurm's accounting, as text or JSON."""
