"""The extension, its threads, and the stored form of a model."""
