"""The ops behind `ad.nn`."""
