"""Following an outside scheduler."""
