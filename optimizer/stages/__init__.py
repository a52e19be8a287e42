"""The stages of a search: baselines, generations and the final measurement."""
