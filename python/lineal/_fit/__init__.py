"""Solves a problem on data, exactly or by gradient descent."""
