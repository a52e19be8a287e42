"""The policies that configurations are compared with."""
