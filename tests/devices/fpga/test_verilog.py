"""Our Verilog in Verilator, against Amaranth's own simulator, on random circuits."""

import ctypes
import operator
import random

import pytest

pytestmark = pytest.mark.suite("fpga")

INPUTS, OUTPUTS, CYCLES = 6, 60, 40
BINARY = "add sub mul and_ or_ xor eq ne lt le gt ge".split()


def random_value(rng, leaves, depth):
    from amaranth.hdl import Array, Cat, Const, Mux

    if not depth:
        return rng.choice([*leaves, Const(rng.randint(-300, 300)), Const(0, 0)])
    a, b, c = (random_value(rng, leaves, depth - 1) for _ in range(3))
    start, amount = rng.randint(0, len(a)), b.as_unsigned()[:3]
    return rng.choice(
        [
            *[lambda: getattr(operator, rng.choice(BINARY))(a, b)] * 8,
            lambda: rng.choice([-a, ~a, a.any(), a.all(), a.xor(), a.bool(), abs(a), a.as_unsigned()]),
            lambda: a.as_signed() if len(a) else a,
            lambda: a[start : rng.randint(start, len(a))],
            lambda: rng.choice(
                [a << amount, a >> amount, a >> start, a.rotate_left(start), a.shift_right(2)]
            ),
            lambda: rng.choice([a.bit_select(amount, 5), a.word_select(amount, 3)]),
            lambda: rng.choice([Cat(a, b, c), a.replicate(3)]),
            lambda: Mux(a, b, c),
            lambda: Array([a, b, c])[amount].as_value(),
            lambda: Cat(a, Const(0, 4))[:4].matches("1-0-", 3),
        ]
    )()


def random_circuit(seed):
    from amaranth.hdl import Array, Cat, EnableInserter, Module, Shape, Signal
    from amaranth.lib import memory, wiring

    rng = random.Random(seed)

    def shape():
        return Shape(rng.choice([1, 3, 8, 31, 33, 70]), rng.random() < 0.5)

    def value(leaves):
        return random_value(rng, leaves, rng.randint(1, 3))

    class Circuit(wiring.Component):
        def elaborate(self, platform):
            m, inner = Module(), Module()
            inputs = [Signal(shape(), name="input") for _ in range(INPUTS)]
            m.d.comb += [each.eq(self.given[70 * i :]) for i, each in enumerate(inputs)]
            m.submodules.inner = EnableInserter(self.given[-1])(inner)
            inner.submodules.ram = ram = memory.Memory(shape=16, depth=4, init=[7, 0, 9])
            write = ram.write_port(granularity=8)
            reads = ram.read_port(), ram.read_port(transparent_for=[write]), ram.read_port(domain="comb")
            driven = write.addr, write.data, write.en, *(port.addr for port in reads), reads[0].en
            m.d.comb += Cat(*driven).eq(self.given[100:])

            leaves = [*inputs, *(port.data for port in reads)]
            for place in range(OUTPUTS):
                module = rng.choice([m, inner])
                domain = module.d[rng.choice(["comb", "sync"])]
                a, b = (Signal(shape(), name="wire", reset_less=place % 2) for _ in range(2))
                index = rng.choice(inputs).as_unsigned()[:2]
                domain += a.eq(value(leaves))
                with module.If(value(leaves).bool()):
                    domain += Cat(a[1:], b).eq(value(leaves))
                with module.Elif(value(leaves).as_unsigned()), module.Switch(Cat(index, 0)[:2]):
                    with module.Case("1-"):
                        domain += b.bit_select(index, 2).eq(value(leaves))
                    with module.Case(1, 3):
                        domain += Array([a, b])[index].eq(value(leaves))
                    with module.Default():
                        domain += b.eq(value(leaves))
                m.d.comb += self.shown.word_select(place, 160).eq(Cat(a, b))
                leaves.append(rng.choice([a, b]))
            return m

    return Circuit({"given": wiring.In(448), "shown": wiring.Out(160 * OUTPUTS)})


GLUE = """
static VerilatedContext context;
static Model* model = (context.threads(1), new Model(&context));
extern "C" void cycle(const char* given, char* shown) {
    memcpy(model->given, given, sizeof model->given);
    model->clk = 0;
    model->eval();
    memcpy(shown, model->shown, sizeof model->shown);
    model->clk = 1;
    model->eval();
}
"""


@pytest.mark.parametrize("seed", range(2))
def test_a_random_circuit_behaves_as_in_amaranths_simulator(seed):
    from amaranth.sim import Simulator

    from fanfold.devices.fpga.simulation.verilator import compile_model
    from fanfold.devices.fpga.verilog import verilog_module

    model = compile_model(verilog_module("circuit", random_circuit(seed)), "circuit", GLUE)
    circuit, rng, shown = random_circuit(seed), random.Random(seed), ctypes.create_string_buffer(20 * OUTPUTS)

    async def compare(context):
        for cycle in range(CYCLES):
            given = rng.getrandbits(448)
            context.set(circuit.given, given)
            model.cycle(given.to_bytes(56, "little"), shown)
            wrong = int.from_bytes(shown.raw, "little") ^ context.get(circuit.shown)
            assert not wrong, f"output {((wrong & -wrong).bit_length() - 1) // 160} in cycle {cycle}"
            await context.tick()

    simulator = Simulator(circuit)
    simulator.add_clock(1e-6)
    simulator.add_testbench(compare)
    simulator.run()


@pytest.mark.parametrize(
    ("name", "expected"), [("<lambda>", "lambda"), ("2 größer*/", "v2_gr_er"), ("", "v")]
)
def test_a_users_name_cannot_break_out_of_an_identifier(name, expected):
    from fanfold.devices.fpga.verilog import identifier

    assert identifier(name) == expected
