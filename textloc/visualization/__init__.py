"""Drawings of one image, and HTML reports of a result."""
