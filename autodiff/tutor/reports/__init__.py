"""How reports look, as text and as HTML."""
