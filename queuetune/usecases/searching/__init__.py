"""Starting, running and steering studies."""
