from fanfold.scheduling.moments import next_asked, next_watched

ASKED = sorted(m << k for m in range(4, 8) for k in range(10, 61))


def test_until_is_asked_at_the_documented_positions():
    for before, moment in zip([0, *ASKED], ASKED, strict=False):
        assert next_asked(before) == next_asked(moment - 1) == moment


def test_watch_has_every_moment_of_until_and_bounded_gaps():
    position, moments = 0, set()
    while position < 2**34:
        following = next_watched(position)
        assert 0 < following - position <= 2**24
        moments.add(position := following)
    assert moments >= {moment for moment in ASKED if moment <= 2**34}
