"""Where a tensor came from: source lines and the learner's own names."""
