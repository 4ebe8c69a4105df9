"""The positions at which a job's running value is looked at. They depend on nothing measured."""

_FIRST = 4 << 10
_WIDEST_WATCHED_GAP = 1 << 24


def next_asked(position: int) -> int:
    """The least m * 2**k above the position, for 4 <= m < 8 and k >= 10: where `until` is asked."""
    if position < _FIRST:
        return _FIRST
    k = position.bit_length() - 3
    return ((position >> k) + 1) << k


def next_watched(position: int) -> int:
    """Where `watch` yields: as for `until`, but with gaps that stop growing."""
    return min(next_asked(position), position - position % _WIDEST_WATCHED_GAP + _WIDEST_WATCHED_GAP)
