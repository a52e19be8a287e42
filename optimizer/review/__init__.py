"""A review: all that is known of a cluster, and its answers for a director."""
