"""Generated hardware in Verilator, with random stalls on both streams."""

import fanfold as ff


def devices():
    return {"fpga": lambda: ff.fpga(stalls=0.3, seed=1)}
