VALUES = {}


def K(name, default):
    return VALUES.get(name, default)
