"""Workloads and curves of our own making."""
