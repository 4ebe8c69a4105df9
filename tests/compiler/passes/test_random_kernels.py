import pytest
from handmade import optimized_alike
from random_programs.kernels import RECORDS, random_kernel


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_the_passes_keep_the_meaning_of_random_kernels(first):
    for seed in range(first, first + 50):
        optimized_alike(*random_kernel(seed), range(RECORDS))
