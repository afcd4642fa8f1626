"""`ad.table`: the trace table."""
