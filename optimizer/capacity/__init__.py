"""How many nodes a preference takes, and how many a gain is worth."""
