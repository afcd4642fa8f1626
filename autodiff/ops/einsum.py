"""Sums of products over labelled axes."""
