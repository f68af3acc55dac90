"""Step sequences that several flows share."""
