"""From times, holidays, weather and positions to what the networks read. All of it is scripted into `model.pt`."""
