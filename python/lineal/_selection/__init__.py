"""Folds, grids of penalties, and the choice among them."""
