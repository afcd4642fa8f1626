"""Ops that combine elements along an axis."""
