"""What synthetic text says, and the fonts that can render it."""
