"""Ops that make, rearrange and index arrays."""
