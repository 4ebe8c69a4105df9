"""Many units in one Verilator model, so that they cost one build. Arrays drive each a cycle at a time."""

import ctypes

import numpy as np

WORDS = 4  # of 64 bits, into a unit and out of it

# A model that holds all the units would evaluate them all in every cycle. So each has a clock of its own.
_GLUE = """
static VerilatedContext context;
static Model* model = (context.threads(1), new Model(&context));
template <class Port>
static void run(Port& given, Port& shown, CData& clock, const char* in, char* out, long n) {
    for (; n--; in += sizeof given, out += sizeof shown) {
        memcpy(given, in, sizeof given);
        clock = 0;
        model->eval();
        clock = 1;
        model->eval();
        memcpy(out, shown, sizeof shown);
    }
}
"""


class Rig:
    """`units` has, for each name, a function of a Module and the input bits that gives the output bits."""

    def __init__(self, units):
        from fanfold.devices.fpga.simulation.verilator import compile_model
        from fanfold.devices.fpga.verilog import verilog_module

        self.numbers = {name: number for number, name in enumerate(units)}
        modules, ports, instances, glue = [], [], [], _GLUE
        for n, make in enumerate(units.values()):
            modules.append(verilog_module(f"unit{n}", _registered(make)))
            bits = f"[{64 * WORDS - 1}:0]"
            ports.append(f"input clock{n}, input {bits} given{n}, output {bits} shown{n}")
            reset = f"given{n}[{64 * WORDS - 1}]"
            instances.append(
                f"unit{n} u{n} (.clk(clock{n}), .rst({reset}), .given(given{n}), .shown(shown{n}));"
            )
            call = f"run(model->given{n}, model->shown{n}, model->clock{n}, in, out, n)"
            glue += f'extern "C" void run{n}(const char* in, char* out, long n) {{ {call}; }}\n'
        top = "\n".join([f"module rig ({', '.join(ports)});", *instances, "endmodule"])
        self.model = compile_model("\n".join([*modules, top]), "rig", glue)

    def run(self, name, given):
        """A row of `given` for each cycle, whose top bit is the reset. It reaches the unit a cycle later."""
        given = np.ascontiguousarray(given, np.uint64)
        shown = np.empty_like(given)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (given, shown))
        getattr(self.model, f"run{self.numbers[name]}")(*pointers, ctypes.c_long(len(given)))
        return shown


def _registered(make):
    from amaranth.hdl import Module, Signal
    from amaranth.lib import wiring

    class Unit(wiring.Component):
        def elaborate(self, platform):
            m, held = Module(), Signal(64 * WORDS, reset_less=True)
            m.d.sync += held.eq(self.given)
            m.d.comb += self.shown.eq(make(m, held))
            return m

    return Unit({"given": wiring.In(64 * WORDS), "shown": wiring.Out(64 * WORDS)})
