"""The kernel that finds each thread's tuple in a batch, and calls the user's function on it."""

from __future__ import annotations

import math

from fanfold.stream.bolts.kernels.native.index import Plan
from fanfold.stream.bolts.kernels.native.signature import LENGTH, THREAD, THREADS, Parameter

ENTRY = "fanfold_batch"
# A tuple's status is the most that any of its threads returned, or this plus the greatest failure's code.
FAILED = 1 << 31

# It declares nothing outside itself, so that it cannot clash with the user's names.
_KERNEL = """
#line 1 "wrapper"
{kernel} void {entry}({space}const char *fanfold_in, {space}char *fanfold_out, {long} fanfold_tuples,
        {long} fanfold_threads{params}) {{
    {space}const {long} *const fanfold_places = ({space}const {long} *)fanfold_in;
    for ({long} fanfold_thread = {first}; fanfold_thread < fanfold_threads; fanfold_thread += {step}) {{
        {find}
        {call}
    }}
}}
"""
_SEARCH = """{long} fanfold_tuple = 0;
        for ({long} end = fanfold_tuples; end - fanfold_tuple > 1;) {{
            const {long} middle = (fanfold_tuple + end) / 2;
            if ({offsets}[middle] <= fanfold_thread) fanfold_tuple = middle;
            else end = middle;
        }}"""
_COUNT = """const int fanfold_count = {call};
        if (fanfold_count) {most}(({space}unsigned *)fanfold_out + fanfold_tuple,
            fanfold_count > 0 ? (unsigned)fanfold_count : {failed}u | (0u - (unsigned)fanfold_count));"""
_CUDA = {
    "kernel": 'extern "C" __global__',
    "space": "",
    "long": "long long",
    "first": "(long long)blockIdx.x * blockDim.x + threadIdx.x",
    "step": "(long long)gridDim.x * blockDim.x",
    "most": "atomicMax",
}
_OPENCL = {
    "kernel": "__kernel",
    "space": "__global ",
    "long": "long",
    "first": "get_global_id(0)",
    "step": "get_global_size(0)",
    "most": "atomic_max",
}


def source_for(plan: Plan) -> str:
    """The user's source, or for PTX its declaration, and then the kernel."""
    return _Writer(plan).source()


def params_of(plan: Plan) -> list[Parameter]:
    """The kernel takes each in turn: a number, or a pointer and a length."""
    return [each for each in plan.native.signature.inputs if each not in plan.fields]


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._native = plan, plan.native
        self._words = _OPENCL if plan.native.language == "opencl" else _CUDA
        self._space, self._long = self._words["space"], self._words["long"]

    def source(self) -> str:
        native, signature, words = self._native, self._native.signature, self._words
        first, threads = self._share("threads")
        arguments = {THREAD: f"fanfold_thread - {first}", THREADS: threads}
        declared = []
        for each in params_of(self._plan):
            name = f"fanfold_param_{each.name}"
            arguments[each.name] = self._pointer(each, name) if each.is_array else name
            if each.is_array:
                arguments[each.name + LENGTH] = f"fanfold_size_{each.name}"
                declared.append(
                    f"{self._space}const {each.type} *{name}, {self._long} fanfold_size_{each.name}"
                )
            else:
                declared.append(f"{each.type} {name}")
        for each in *self._plan.fields, *signature.outputs:
            arguments |= self._arguments(each)
        listed = ",".join(
            f"\n            /* {each.name} */ {arguments[each.name]}" for each in signature.parameters
        )
        call = f"{signature.name}({listed})"
        return self._head() + _KERNEL.format(
            entry=ENTRY,
            params="".join(f", {each}" for each in declared),
            find=_SEARCH.format(offsets=self._section("threads offsets", self._long), **words)
            if callable(native.threads)
            else f"const {self._long} fanfold_tuple = fanfold_thread / {native.threads};",
            call=_COUNT.format(call=call, failed=FAILED, **words) if signature.counts else f"{call};",
            **words,
        )

    def _head(self) -> str:
        native, signature = self._native, self._native.signature
        if native.language != "ptx":
            exact = "#pragma OPENCL FP_CONTRACT OFF\n" * (native.language == "opencl")
            return f'{exact}#line 1 "source"\n{native.source}\n'
        types = [self._pointer_type(each) if each.is_array else each.type for each in signature.parameters]
        result = "int" if signature.counts else "void"
        return f'extern "C" __device__ {result} {signature.name}({", ".join(types)});\n'

    def _arguments(self, parameter: Parameter) -> dict[str, str]:
        name, size = parameter.name, math.prod(parameter.shape or ())
        if parameter.is_output:
            place = len(self._plan.sections) + self._native.signature.outputs.index(parameter)
            data = f"({self._space}{parameter.type} *)(fanfold_out + fanfold_places[{place}])"
            first, length = self._share("emits")[0] + f" * {size}", str(size)
            if parameter.shape is None:
                first, length = self._share("element")[0], self._share("length")[1]
        else:
            data = self._section(name, parameter.type)
            if not parameter.is_array:
                return {name: f"{data}[fanfold_tuple]"}
            first, length = (
                (f"fanfold_tuple * {size}", str(size)) if parameter.shape else self._share(f"{name}[]")
            )
        return {name: self._pointer(parameter, f"{data} + {first}"), name + LENGTH: length}

    def _share(self, name: str) -> tuple[str, str]:
        """Where the tuple's share of a count starts, and its size."""
        if f"{name} offsets" in self._plan.sections:
            offsets = self._section(f"{name} offsets", self._long)
            return f"{offsets}[fanfold_tuple]", f"{offsets}[fanfold_tuple + 1] - {offsets}[fanfold_tuple]"
        fixed = {key: size for key, size in self._plan.sizes.items() if not callable(size)}
        each = fixed["emits"] * fixed["length"] if name == "element" else fixed[name]
        return f"fanfold_tuple * {each}", str(each)

    def _section(self, name: str, type: str) -> str:
        return (
            f"(({self._space}const {type} *)(fanfold_in + fanfold_places[{self._plan.sections.index(name)}]))"
        )

    def _pointer(self, parameter: Parameter, address: str) -> str:
        return f"({self._pointer_type(parameter)})({address})" if parameter.shape else address

    def _pointer_type(self, parameter: Parameter) -> str:
        rows = "".join(f"[{size}]" for size in (parameter.shape or ())[1:])
        element = f"{self._space}{'const ' * (not parameter.is_output)}{parameter.type}"
        return f"{element} (*){rows}" if rows else f"{element} *"
