"""The names by which the report finds a trial's figures."""

SMALL, PLATES, MATRICES = "small", "plates", "matrices"
AUTOMATIC = "automatic"
OBJECTS, ARRAYS = "Python objects", "array batches"
SCAN = "Numba scan, a tuple a message"
PYTHON, NUMPY = "Python loops, a tuple a message", "NumPy, a tuple a message"
NUMPY_IN_CHUNKS, NO_PRODUCT = "NumPy, many tuples a message", "no product, many tuples a message"
