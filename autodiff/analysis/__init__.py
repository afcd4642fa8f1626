"""Plain data about a tape, which pictures and diagnoses both read.

`graph` indexes a tape's values and the steps of its backward pass. `folds` groups the ops as the
learner wrote them, `scene` chooses the folds that one picture shows, and `flows` follows the two
passes through a scene. The other files each answer one question about those.
"""
