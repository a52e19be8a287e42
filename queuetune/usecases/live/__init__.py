"""Live clusters: setting them up, following their jobs and dispatching."""
