"""Whether to change a cluster's queues: against today, beyond noise."""
