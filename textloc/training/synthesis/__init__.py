"""Rendering and augmenting the training samples of the networks."""
