"""What arrives while the service runs: observations, weather and station feeds."""
