"""Compares plain Python, the interpreter and the devices on a random mapper, and shrinks one that differs."""

import ast
import contextlib
import random
import re
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from guard_pages import beside_guard_page

import fanfold as ff
from fanfold.devices.interpreter import Interpreter
from random_programs.mappers import ROW_LENGTH, random_number
from random_programs.reference import FILE, SEED, Raised, define, run_record

RECORDS = 75  # more than the widest gang, and a multiple of none
_MAX_STEPS = 500_000
_TRIES = 6  # to find a record of the kind wanted for a position


@dataclass(frozen=True)
class Failed:
    record: int
    exception: type
    line: int
    message: str


@dataclass(frozen=True)
class Difference:
    kind: str
    detail: str


def all_devices():
    """By name. The first, which runs no pass, is the judge where Python is not."""
    from fanfold.devices.cpu import Cpu, runnable_targets

    cpus = {f"cpu {target}": Cpu(threads=1, target=target) for target in runnable_targets()}
    return interpreters() | cpus


def interpreters():
    return {"interpreter": _Impatient(optimized=False), "optimized": _Impatient(optimized=True)}


class _Impatient(Interpreter):
    """Every mapper here ends, so a kernel that runs on and on was compiled wrongly."""

    def load(self, plan):
        program = super().load(plan)
        return SimpleNamespace(
            workers=1, grain=1, combine=program.combine, open=lambda cancel: program.open(_Countdown())
        )


class _Countdown:
    """Stands for a cancel flag, which the interpreter reads at every step of a loop."""

    steps = 0

    @property
    def value(self):
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise TimeoutError("the kernel does not end")
        return 0


def datasets(program):
    """Records with Python's verdict: some that all succeed, some that may raise, some with no verdict."""
    rng, mapper = random.Random(program.seed), define(program.source, watched=True)
    x, y, row = program.inputs

    def random_record():
        items = [random_number(rng, row) for _ in range(ROW_LENGTH)]
        return random_number(rng, x), random_number(rng, y), np.array(items)

    succeeding, rows, failing, differing = [], [], None, None
    for position in range(RECORDS):
        for _ in range(_TRIES):
            record = random_record()
            outcome = run_record(program, mapper, position, record)
            if isinstance(outcome, list):
                succeeding.append(record)
                rows += outcome
                break
            if not isinstance(outcome, Raised):
                differing = position, record
            elif failing is None or rng.random() < 0.3:
                failing = position, record, Failed(position, outcome.exception, outcome.line, outcome.message)
        else:
            break
    if succeeding:
        yield succeeding, _columns(zip(*rows, strict=True), program.emitted) if rows else "nothing"
    for position, record, *verdict in filter(None, [failing, differing]):
        records = [*succeeding[:position], record, *(random_record() for _ in range(RECORDS - position))]
        yield records, verdict[0] if verdict else None


def _columns(columns, types):
    """As text, in which -0.0 is not 0.0 and a NaN equals itself."""
    arrays = [np.array(column, cls) for column, cls in zip(columns, types, strict=True)]
    return [(array.dtype.name, *map(repr, array.tolist())) for array in arrays]


def arguments(program, records):
    """The inputs and params of a job. Each array starts or ends at a guard page."""
    side = ("start", "end")[program.seed % 2]
    columns = (beside_guard_page(np.array(column), side) for column in zip(*records, strict=True))
    trials = [ff.trials(seed=SEED, generator=program.generator)] if program.generator else []
    params = program.params | {"table": beside_guard_page(program.params["table"], side)}
    return [range(len(records)), *columns, *trials], params


def _run(job, program, records, device):
    inputs, params = arguments(program, records)
    try:
        columns = job(*inputs, params=params, on=device, progress=False)
    except Exception as exception:
        note = re.search(
            rf"in record (\d+)\D.*{FILE}\D+(\d+)", "".join(getattr(exception, "__notes__", [])), re.S
        )
        if note is None:
            raise
        return Failed(int(note[1]), type(exception), int(note[2]), str(exception))
    if len(columns) == 0 or len(columns[0]) == 0:
        return "nothing"
    return _columns(columns, [column.dtype for column in columns])


def _agrees_with_python(found, expected):
    """Only the program's own messages are promised to be Python's."""
    if isinstance(found, Failed) and isinstance(expected, Failed):
        if not expected.message.startswith(("saw", "no luck")):
            return replace(found, message=expected.message) == expected
    return found == expected


def _describe(found, expected):
    if isinstance(found, list) and isinstance(expected, list):
        for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            for row, (a, b) in enumerate(zip([*ours, None], [*theirs, None], strict=False), -1):
                if a != b:
                    return f"item {place} of row {row} is {a}, not {b}"
    found, expected = ("values" if isinstance(each, list) else each for each in (found, expected))
    return f"gave {found}, not {expected}"


def is_refusal(exception):
    return isinstance(exception, ff.CompileError) and "cannot make hardware" in str(exception)


def find_difference(program, devices, turn=contextlib.nullcontext):
    """Each run on a device is inside `turn(name)`."""
    job = ff.Job(define(program.source), ff.collect)
    for records, verdict in list(datasets(program)):
        judged = None
        for name, device in devices.items():
            try:
                with turn(name):
                    found = _run(job, program, records, device)
            except Exception as exception:
                if is_refusal(exception):
                    continue
                return Difference(f"{name}: {type(exception).__name__}", str(exception))
            if judged is None and verdict is not None and not _agrees_with_python(found, verdict):
                return Difference(f"{name} differs from Python", _describe(found, verdict))
            if judged is not None and found != judged:
                return Difference(f"{name} differs from the interpreter", _describe(found, judged))
            judged = found
    return None


def _smaller_sources(source):
    """Each without one statement, or with a branch or loop replaced by its body."""
    lines = source.splitlines(keepends=True)
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    for node in sorted(statements, key=lambda node: (node.col_offset, -node.lineno)):
        before, after = lines[: node.lineno - 1], lines[node.end_lineno :]
        if isinstance(node, ast.Pass) or re.match(r"\s*(k\d+ \+=|if \(k\d+ :=)", lines[node.lineno - 1]):
            continue  # a `while` loop needs its counter to end
        yield "".join(before + after)
        if isinstance(node, ast.If | ast.For):
            body = lines[node.body[0].lineno - 1 : node.body[-1].end_lineno]
            yield "".join([*before, *(line[4:] for line in body), *after])


def shrink(program, devices, difference, find=find_difference):
    """A shorter program with the same kind of difference, and that difference."""
    tried = set()
    while True:
        for source in _smaller_sources(program.source):
            change = frozenset(program.source.splitlines()) ^ frozenset(source.splitlines())
            if change in tried:
                continue
            try:
                found = find(replace(program, source=source), devices)
            except (SyntaxError, NameError, TypeError, KeyError, AssertionError):
                continue  # no longer a valid program
            if found and found.kind == difference.kind:
                program, difference = replace(program, source=source), found
                break
            tried.add(change)
        else:
            return program, difference


def report(program, difference):
    x, y, row = (cls.__name__ for cls in program.inputs)
    params = re.sub(r"\s+", " ", repr(program.params))
    head = f"seed {program.seed}: {difference.kind}: {difference.detail}"
    return f"{head}\n# x: {x}, y: {y}, row: {row}[{ROW_LENGTH}], params: {params}\n{program.source}"
