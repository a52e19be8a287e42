"""The cluster as it runs today, and which of its rules hold for a job."""
