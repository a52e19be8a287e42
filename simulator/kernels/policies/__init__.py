"""Who runs next, under each scheduler."""
