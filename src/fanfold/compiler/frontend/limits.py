"""The front end's limits, and the sizes at which it changes its approach."""

MAX_INSTRUCTIONS = 500_000  # of bytecode, after inlining and unrolling
MAX_NESTING = 100  # branches and loops inside one another, after inlining
MAX_REENTRY = 4  # calls of one function inside one another; more is taken for recursion
MAX_LIBRARY_REENTRY = 32
MAX_DEPTH = 64  # attributes, items and called functions on the way to one of the caller's objects
MAX_READS = 50_000  # of those objects
MAX_LOCAL_BYTES = 1 << 20  # of one local array or list
MAX_OPEN_LIST = 1024  # items of a list whose length only the record decides
MAX_EMITTED_ELEMENTS = 1 << 20  # of one array
MAX_EMITTED_ITEMS = 1 << 14  # of all the tuples in one value
MAX_EMITTED_COLUMNS = 4096  # of one array, for a reducer that takes it apart

# A loop over a constant range is unrolled if it has at most this many steps and comes to this many
# statements, or cannot be compiled otherwise. One that makes a list longer may have MAX_FORCED_UNROLL.
UNROLL_STEPS = 32
UNROLL_STATEMENTS = 1000
MAX_FORCED_UNROLL = 1024

REGISTER_ELEMENTS = 64  # a local array up to this size starts in registers
SELECT_ELEMENTS = 4  # and stays there under a run-time index, up to this size
SMALL_AXIS = 16  # an argument's axis, after the first, is part of the kernel's identity up to this length
SHORT_SEQUENCE = 32  # a longer list or tuple of numbers is passed as an array
CONSTANT_TEXT = 1024  # a longer str or bytes is passed as an argument
