"""Looking inside a model: activations, neurons, and the reasons for a forecast."""
