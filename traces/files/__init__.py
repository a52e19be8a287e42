"""A file's bytes, text and records, within the stated limits."""
