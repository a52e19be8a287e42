"""What is derived from a run: metrics, stability and intervals."""
