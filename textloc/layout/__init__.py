"""Lines, blocks and reading order."""
