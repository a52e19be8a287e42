"""Jobs, Pods, Volcano Jobs and Kueue Workloads."""
