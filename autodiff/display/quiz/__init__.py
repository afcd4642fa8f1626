"""`ad.quiz`: the stepper as an exercise."""
