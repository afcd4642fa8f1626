"""`Operation`, which builds a call of an op by hand, and typed attributes."""
