"""`ad.explore`: the stepper as a live widget."""
