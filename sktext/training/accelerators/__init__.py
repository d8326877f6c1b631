"""Ways to do a step's sums sooner, whatever the model. `choice` says when each may be used."""
