"""Dictionary-based repair of misrecognized names. It requires no trained model."""
