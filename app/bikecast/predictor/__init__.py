"""The Python API of a loaded version: data frames or requests in, results out. Commands and routes call it too."""
