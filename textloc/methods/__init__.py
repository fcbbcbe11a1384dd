"""The three detection methods."""
