"""Listing the images of a source, and reading their bytes."""
