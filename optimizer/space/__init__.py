"""The configurations that a search may try, and how it moves between them."""
