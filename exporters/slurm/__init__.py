"""Slurm: a job_submit.lua that gives each job, by its size, priority points or a QOS."""
