"""The routes. Each only calls a use case."""
