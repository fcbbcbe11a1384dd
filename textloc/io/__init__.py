"""Storage access, table parsing, source listing and image decoding."""
