"""`ad.worksheet`: an exercise to print."""
