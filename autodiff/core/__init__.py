"""The engine. Read in order: tensor, op, rules, record, contexts, tape, backward, accumulate."""
