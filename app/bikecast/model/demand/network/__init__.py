"""The module that `model.pt` holds, and the ensembles inside it."""
