"""`ad.view`: the stepper. Python writes its numbers and labels, and web/ shows them."""
