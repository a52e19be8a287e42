"""Fitting a site to a history with recorded starts."""
