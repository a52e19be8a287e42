"""What there is room for: one pool of GPUs, or the nodes and caps of a site."""
