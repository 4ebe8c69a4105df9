"""The chained logic, evaluated as a netlist, on words whose bits are partly constant or repeated."""

import functools
import operator
import random

import pytest

from fanfold.compiler.operations import OPERATIONS, evaluate, fit
from fanfold.compiler.types import Type

pytestmark = pytest.mark.suite("fpga")

OPCODES = """add sub neg abs min max add_overflows sub_overflows wrap_index and or xor not shl shr eq ne lt le
    select convert""".split()
MEANINGS = {
    "not": operator.invert,
    "mux": lambda chooser, a, b: a if chooser else b,
    **{name: getattr(operator, f"__{name}__") for name in ("and", "or", "xor", "add", "sub", "eq", "lt")},
}


def number(word, bits):
    return sum(bits[net] << place for place, net in enumerate(word))


def random_word(rng, nets, width):
    """Runs of constants, of fresh bits, and of one bit, as masks, shifts and conversions leave them."""
    word = []
    while len(word) < width:
        length = rng.randint(1, width)
        word += rng.choice(
            [[0] * length, [1] * length, [rng.choice(nets)] * length, rng.sample(nets, length)]
        )
    return tuple(word[:width])


@pytest.mark.parametrize("opcode", OPCODES)
def test_folding_constant_bits_keeps_the_meaning(opcode):
    from fanfold.devices.fpga.pipeline.logic import Logic
    from fanfold.devices.fpga.pipeline.netlist import Kind
    from fanfold.devices.fpga.pipeline.plain_operations import plain_result

    rng, operation = random.Random(opcode), OPERATIONS[opcode]
    for _ in range(150):
        logic = Logic()
        nets = logic.named("input", Kind.INPUT, 10).outputs
        source = rng.choice([type for type in (Type.I8, Type.U8) if type.dtype.kind in operation.kinds])
        target = {"bool": Type.BOOL, "given": Type.I16}.get(operation.result, source)
        words = [random_word(rng, nets, 8) for _ in range(operation.arity)]
        if opcode == "select":
            words[0] = words[0][:1]
        elif opcode in ("shl", "shr"):
            words[1] = words[1][:3] + (0,) * 5
        result = plain_result(logic, opcode, source, target, words)
        for _ in range(8):
            bits = {0: 0, 1: 1} | {net: rng.getrandbits(1) for net in nets}
            read = functools.partial(number, bits=bits)
            for cell in logic.cells[1:]:
                value = MEANINGS[cell.kind.value](*map(read, cell.inputs))
                bits |= {net: value >> place & 1 for place, net in enumerate(cell.outputs)}
            expected = evaluate(opcode, source, target, [fit(read(word), source) for word in words])
            assert fit(read(result), target) == expected, (source, words)
