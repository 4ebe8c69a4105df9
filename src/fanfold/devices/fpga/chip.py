"""What a Lattice ECP5 LFE5U-85F has."""

LUTS = 83_640
MULTIPLIERS = 156
RAMS = 208
# With the parity bits, which only some widths can use. So it is a bound, and synthesis has the last word.
RAM_BITS = RAMS * 18 * 1024
