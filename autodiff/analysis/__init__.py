"""Plain data about a tape: steps, formulas, folds, diagnoses and checks."""
