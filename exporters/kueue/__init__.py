"""Kueue: priority classes inside team queues, or ClusterQueues in a cohort of their own."""
