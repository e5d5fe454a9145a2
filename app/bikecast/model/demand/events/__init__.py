"""What events, closures and new stations do to demand. All of it is part of `model.pt`."""
