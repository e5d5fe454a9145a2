"""What recent counts change in a forecast. All of it is scripted into `model.pt`."""
