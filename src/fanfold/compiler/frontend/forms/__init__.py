"""The callables that the front end compiles itself. The rest of what mappers can call is in the library."""

from fanfold.compiler.frontend.forms import addresses, arrays, emission, numbers, python

FORMS = {**python.FORMS, **numbers.FORMS, **arrays.FORMS, **addresses.FORMS, **emission.FORMS}
