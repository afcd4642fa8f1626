"""Diagnoses and checks as plain data: why a gradient failed, and where a derivation went wrong."""
