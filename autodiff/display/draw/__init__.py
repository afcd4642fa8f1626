"""`ad.draw`: still pictures and slides."""
