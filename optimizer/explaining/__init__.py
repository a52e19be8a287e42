"""Why the jobs of a history waited: the figures, their prices, and the words for both."""
