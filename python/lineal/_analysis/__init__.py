"""Functions of a model: paths, curves, diagnoses, standard errors and thresholds."""
