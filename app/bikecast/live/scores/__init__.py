"""The live score: each day's forecast is kept as it stood, and later compared with what was counted."""
