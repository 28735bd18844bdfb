"""What is to be minimised: families, penalties and the rules for parameters."""
