"""The usual spellings of numbers, dates, durations and text."""
