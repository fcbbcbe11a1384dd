"""Training of all models, and the synthesis of their training data."""
