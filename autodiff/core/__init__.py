"""The engine. Read it in this order: tensor, op, rules, contexts, record, tape, backward."""
