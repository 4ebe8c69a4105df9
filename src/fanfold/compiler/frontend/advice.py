"""What to write in place of the calls that people most often try, and that do not compile."""

_BEFOREHAND = "If it is the same for every record, compute it before the job and pass it in params."
_TUPLE_KEY = "For a key, use a tuple such as (day.year, day.month), and format the result."
_TEXT_METHODS = "Cut the text with split, partition, find and slices"
_PARSE_DATE = (
    "Pass int() of its slices to date(...) or datetime(...). ff.table reads a CSV file's dates by itself."
)
_GENERAL = "A compiled mapper can call plain Python functions, and the common ones of math and NumPy."

_BY_NAME = {
    "print": "A compiled mapper has no effects: return the value to ff.collect.",
    "open": "Read a file as an input, with ff.lines or ff.table, or before the job.",
    "strptime": _PARSE_DATE,
    "fromisoformat": _PARSE_DATE,
    "strftime": _TUPLE_KEY,
    "isoformat": _TUPLE_KEY,
    "isocalendar": "The Monday of a date's week is day - timedelta(days=day.weekday()).",
    "title": "To merge spellings, use lower() or casefold().",
    "capitalize": "To merge spellings, use lower() or casefold().",
}
_BY_MODULE = {
    "re": f"{_TEXT_METHODS}, or search with ff.patterns.",
    "json": f"{_TEXT_METHODS}, or load the file with pyarrow.json and pass that to ff.table.",
    "numpy.linalg": _BEFOREHAND,
    "scipy.linalg": _BEFOREHAND,
    "scipy.special": "Build it from gammaln, ndtr, log_ndtr, ndtri, erf and np.logaddexp.",
    "scipy.stats": "Write the formula with math or ff.math, which has ndtr, log_ndtr, ndtri and lgamma.",
}


def instead_of_call(module: str, name: str) -> str:
    if "random" in module:
        return "Draw from the generator that ff.trials() gives each record."
    of_module = (advice for start, advice in _BY_MODULE.items() if f"{module}.".startswith(f"{start}."))
    return next(of_module, None) or instead_of_method(name.rpartition(".")[2]) or _GENERAL


def instead_of_method(name: str) -> str:
    return _BY_NAME.get(name, "")
