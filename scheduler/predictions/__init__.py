"""When live jobs will start and finish, and how well that was foretold."""
