"""The whole job in one go, month after month."""
