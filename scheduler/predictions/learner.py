"""What a live cluster learns from its ended jobs."""


class Learner:
    """Holds one cluster's models."""
