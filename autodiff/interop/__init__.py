"""How tensors pass for NumPy's arrays: protocols, operands, indices, views and writes."""
