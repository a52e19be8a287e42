"""What is simulated: jobs, the cluster, configurations and the record of a run."""
