"""Text in pieces, for peers that search one piece at a time."""

BLOCK_BYTES = 1 << 18  # small enough to stay in a core's cache from one pattern to the next


def blocks_of(content):
    """Whole lines, so that no match is cut."""
    blocks, start = [], 0
    while start < len(content):
        stop = content.find(b"\n", start + BLOCK_BYTES) + 1 or len(content)
        blocks.append(content[start:stop])
        start = stop
    return blocks
