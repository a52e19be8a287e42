"""Kueue: team ClusterQueues that borrow quota from one another in cohorts."""
