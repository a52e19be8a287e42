"""Several runs for one question: held-out splits, comparisons and what-if sweeps."""
