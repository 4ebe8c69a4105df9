"""The names by which the report finds a trial's figures."""

SMALL, PLATES, MATRICES = "small", "plates", "matrices"
AUTOMATIC = "automatic"
OBJECTS, ARRAYS = "Python objects", "array batches"
SCAN = "Numba scan, a tuple a message"
NUMPY, NO_PRODUCT = "NumPy, a tuple a message", "no product, in fanfold's messages"
