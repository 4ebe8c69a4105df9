"""Routes float operators alone on an ECP5, and prints their size and clock beside the compiler's estimates.

The clocks check the model of delays by which operators are cut into stages.
"""

import argparse
import json
import tempfile
from pathlib import Path

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring

from benchmarks.tables import print_heading, print_row
from fanfold.compiler.types import Type
from fanfold.devices.fpga.building.flow import SYNTHESIS
from fanfold.devices.fpga.building.tools import NEXTPNR, YOSYS
from fanfold.devices.fpga.building.ulx3s import PART_OPTIONS
from fanfold.devices.fpga.operators import Known, operator_for
from fanfold.devices.fpga.verilog import verilog_module


def operators(type):
    anything, small = Known.of(type), Known(type, -0.375, 0.375)
    arities = {"add": 2, "mul": 2, "fma": 3, "div": 2, "sqrt": 1}
    return {
        **{opcode: operator_for(opcode, [anything] * arity, anything) for opcode, arity in arities.items()},
        "horner": operator_for("fma", [Known(type, 0.125, 0.25), small, Known.constant(type, 0.5)], anything),
    }


class Harness(wiring.Component):
    """Operands are shifted in and results folded to a bit, so that two pins are enough."""

    given: wiring.In(1)
    shown: wiring.Out(1)

    def __init__(self, operator):
        self.operator = operator
        super().__init__()

    def elaborate(self, platform):
        m, bits = Module(), self.operator.result.type.bits
        operands = Signal(3 * bits, reset_less=True)
        m.d.sync += operands.eq(Cat(self.given, operands))
        result = self.operator.build(m, *(operands.word_select(place, bits) for place in range(3)))
        while len(result) > 1:
            folded = Cat(result[start : start + 4].xor() for start in range(0, len(result), 4))
            m.d.sync += (result := Signal(len(folded), reset_less=True)).eq(folded)
        m.d.comb += self.shown.eq(result)
        return m


def routed(operator):
    """Its LUTs with the harness's dozen, its multipliers, and its clock in MHz."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "unit.v").write_text(verilog_module("unit", Harness(operator)))
        YOSYS.run("-p", f"read_verilog unit.v; {SYNTHESIS} -json unit.json", folder=folder, watch=len)
        options = "--json", "unit.json", "--report", "report.json", "--freq", "100", "--timing-allow-fail"
        NEXTPNR.run(*PART_OPTIONS, *options, folder=folder, watch=len)
        report = json.loads((folder / "report.json").read_text())
    used, (clock,) = report["utilization"], report["fmax"].values()
    return used["TRELLIS_COMB"]["used"], used["MULT18X18D"]["used"], round(clock["achieved"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(operators(Type.F32))}; by default, all")
    parser.add_argument("--type", choices=["float32", "float64"], default="float32")
    options = parser.parse_args()
    known = operators(Type(options.type))
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no operator {unknown[0]}")
    print_heading("Operator", "Cycles", "Estimated LUTs", "LUTs", "DSPs", "MHz")
    for name in options.names or known:
        print_row(name, known[name].latency, known[name].area.luts, *routed(known[name]))


if __name__ == "__main__":
    main()
