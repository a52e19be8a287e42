"""Why the jobs of a schedule waited, second by second. It needs no simulation."""
