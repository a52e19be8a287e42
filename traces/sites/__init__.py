"""Where a site comes from: its own file, or a scheduler's dumps."""
