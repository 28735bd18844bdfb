"""The public estimators, which turn their parameters into a problem and its solution into attributes."""
