"""Tables to classes: models, their evaluation, and the model file."""
