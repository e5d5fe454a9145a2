"""The Python API of offline work: importing, training, backtesting and comparing. The commands call it too."""
