"""A search for the 40-bit RC4 key that gives 16 known bytes of key stream."""

import numpy as np

import fanfold as ff

# The first test vector of RFC 6229.
KEY = 0x0102030405
KEY_STREAM = np.frombuffer(bytes.fromhex("b2396305f03dc027ccc3524a0a1118a8"), np.uint8)


def try_key(key, *, key_stream):
    secret = np.array([key >> shift & 255 for shift in (32, 24, 16, 8, 0)], np.uint8)
    state = np.arange(256, dtype=np.uint8)
    j = np.uint8(0)
    for i in range(256):
        j += state[i] + secret[i % 5]
        state[i], state[j] = state[j], state[i]

    i = j = np.uint8(0)
    for expected in key_stream:
        i += 1
        j += state[i]
        state[i], state[j] = state[j], state[i]
        if state[state[i] + state[j]] != expected:
            return None
    return key


search = ff.Job(try_key, ff.first)


def main(keys=2**20):
    # All 2**40 keys would take days, so start this many short of the answer.
    start = KEY + 1 - keys
    run = search.run(range(start, 2**40), params={"key_stream": KEY_STREAM})

    print(f"RC4 key search through {keys:,} keys")
    print(f"  result        {run.value:010x}")
    print(f"  known answer  {KEY:010x} (RFC 6229)")
    print(f"  rate          {run.report.rate / 1e6:,.1f} million keys/s")
    np.testing.assert_equal(run.value, KEY)


if __name__ == "__main__":
    main()
