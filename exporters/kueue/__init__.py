"""Kueue: ClusterQueues in a cohort."""
