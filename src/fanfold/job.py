"""`Job` and `mapreduce`: the one way in."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from typing import Any, Generic, TypeAlias, TypedDict, TypeVar, Unpack, cast, overload

from fanfold.cluster.target import On, cluster_of
from fanfold.devices.selection import choice_of
from fanfold.errors import ArgumentError
from fanfold.inputs.reading import small_source
from fanfold.planning.call import Call, Overloads
from fanfold.planning.shortcut import DECLINED, leave_shortcut, take_shortcut
from fanfold.reducers import Reducer, as_reducer
from fanfold.reducers.groups import Several
from fanfold.results.typed import Value
from fanfold.running import Path, Run, Runnable, Until
from fanfold.scheduling.report import Result

Mapper: TypeAlias = Callable[..., Any]
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


class Options(TypedDict, total=False):
    params: Mapping[str, Any] | None
    on: On
    until: Until | None
    progress: bool | None
    checkpoint: Path | None


@overload
def mapreduce(mapper: Mapper, reducer: Reducer[A], *inputs: Any, **options: Unpack[Options]) -> A: ...
@overload
def mapreduce(
    mapper: Mapper, reducer: tuple[Reducer[A], Reducer[B]], *inputs: Any, **options: Unpack[Options]
) -> tuple[A, B]: ...
@overload
def mapreduce(
    mapper: Mapper,
    reducer: tuple[Reducer[A], Reducer[B], Reducer[C]],
    *inputs: Any,
    **options: Unpack[Options],
) -> tuple[A, B, C]: ...
@overload
def mapreduce(mapper: Mapper, reducer: Several, *inputs: Any, **options: Unpack[Options]) -> Any: ...
def mapreduce(
    mapper: Callable[..., Any],
    reducer: Any,
    *inputs: Any,
    params: Mapping[str, Any] | None = None,
    on: On = None,
    until: Until | None = None,
    progress: bool | None = None,
    checkpoint: Path | None = None,
) -> Any:
    """Call `mapper` on each record of the inputs, and reduce what it returns or yields.

    Args:
        mapper: A plain function of one record from each input. Returning None emits nothing.
        reducer: `ff.sum`, `ff.stats` or another reducer, or a tuple or dict of them.
        inputs: Arrays, lists, ranges, `ff.product`, `ff.trials` or `ff.batches`, walked side by side.
        params: Keyword arguments for the mapper, the same for every record.
        on: "cpu", `ff.cpu(threads)` or "python". By default FANFOLD_ON, or else every core.
        until: Stops the job once it is true of the running value.
        progress: Forces the progress bar on or off.
        checkpoint: A file in which the job is saved every few seconds, and from which it resumes.
    """
    return Job(mapper, reducer)._value(inputs, params, on, until, progress, checkpoint)


class Job(Generic[Value]):
    """A mapper and a reducer, for any inputs. Its methods take the inputs and options of `mapreduce`."""

    @overload
    def __init__(self: Job[A], mapper: Mapper, reducer: Reducer[A]) -> None: ...
    @overload
    def __init__(self: Job[tuple[A, B]], mapper: Mapper, reducer: tuple[Reducer[A], Reducer[B]]) -> None: ...
    @overload
    def __init__(
        self: Job[tuple[A, B, C]], mapper: Mapper, reducer: tuple[Reducer[A], Reducer[B], Reducer[C]]
    ) -> None: ...
    @overload
    def __init__(self: Job[Any], mapper: Mapper, reducer: Several) -> None: ...
    def __init__(self, mapper: Callable[..., Any], reducer: Any) -> None:
        self.mapper = _checked_mapper(mapper)
        self.reducer = as_reducer(reducer)

    def __call__(
        self,
        *inputs: Any,
        params: Mapping[str, Any] | None = None,
        on: On = None,
        until: Until | None = None,
        progress: bool | None = None,
        checkpoint: Path | None = None,
    ) -> Value:
        """The value."""
        value: Value = self._value(inputs, params, on, until, progress, checkpoint)
        return value

    def run(
        self,
        *inputs: Any,
        params: Mapping[str, Any] | None = None,
        on: On = None,
        until: Until | None = None,
        progress: bool | None = None,
        checkpoint: Path | None = None,
    ) -> Result[Value]:
        """The `value`, and a `report` of how it was reached."""
        run = prepare(self, inputs, params, on, until, progress, checkpoint)
        value = run.to_end()
        return Result(value, run.report())

    def watch(
        self,
        *inputs: Any,
        params: Mapping[str, Any] | None = None,
        on: On = None,
        until: Until | None = None,
        progress: bool | None = None,
        checkpoint: Path | None = None,
    ) -> Generator[Value, None, None]:
        """The values of ever longer prefixes of the input, which may be endless. The last is the job's.

        Records run only while the next value is being waited for. There is no bar unless it is asked for.
        """
        return prepare(self, inputs, params, on, until, bool(progress), checkpoint).watch()

    def explain(
        self,
        *inputs: Any,
        params: Mapping[str, Any] | None = None,
        on: On = None,
        until: Until | None = None,
        progress: bool | None = None,
        checkpoint: Path | None = None,
    ) -> str:
        """The inferred types, the IR and the device's code for these inputs. No record is run."""
        return prepare(self, inputs, params, on, until, progress, checkpoint).explain()

    def _value(
        self,
        inputs: tuple[Any, ...],
        params: Mapping[str, Any] | None,
        on: On,
        until: Until | None,
        progress: bool | None,
        checkpoint: Path | None,
    ) -> Any:
        """A brief job takes the shortcut that an earlier one has left. Any other is a `Run`."""
        choice = choice_of(on) if until is None and checkpoint is None and not progress else None
        source = None if choice is None else small_source(inputs)
        if source is not None and (params is None or type(params) is dict):
            value = take_shortcut(source, self.mapper, params or {}, self.reducer, choice)
            if value is not DECLINED:
                return value
        run = prepare(self, inputs, params, on, until, progress, checkpoint)
        value = run.to_end()
        if source is not None and type(run) is Run and run.compiled_work is not None:
            leave_shortcut(run.compiled_work, choice)
        return value

    def __repr__(self) -> str:
        return f"ff.Job({getattr(self.mapper, '__name__', self.mapper)}, {self.reducer!r})"


def prepare(
    job: Job[Any],
    inputs: tuple[Any, ...],
    params: Mapping[str, Any] | None,
    on: On,
    until: Until | None,
    progress: bool | None,
    checkpoint: Path | None,
) -> Runnable:
    """One run of the job, here or on a cluster, checked but not begun."""
    call = Call(job.mapper, job.reducer, {} if params is None else _checked_params(params), _nested)
    if (cluster := cluster_of(on)) is not None:
        from fanfold.cluster.caller.run import run_on  # most jobs have no use for all that this loads

        return run_on(cluster, call, inputs, until, progress, checkpoint)
    return Run(call, inputs, cast(Any, on), until, progress, checkpoint)


def _nested() -> Overloads:
    from fanfold.planning import nested  # only the front end has a use for it

    return {mapreduce: nested.mapreduce, Job.__call__: nested.call, **nested.OVERLOADS}


def _checked_mapper(mapper: Callable[..., Any]) -> Callable[..., Any]:
    if callable(mapper):
        return mapper
    if isinstance(mapper, Reducer):
        raise ArgumentError(f"the mapper comes first, and the reducer {mapper!r} second.")
    raise ArgumentError(f"the mapper must be a function, not {type(mapper).__name__}.")


def _checked_params(params: Mapping[str, Any]) -> dict[str, Any]:
    if type(params) is not dict and not isinstance(params, Mapping):
        raise ArgumentError(f"params must be a dict of keyword arguments, not {type(params).__name__}.")
    for name in params:
        if not isinstance(name, str):
            raise ArgumentError(f"params are passed by keyword, so {name!r} cannot name one.")
    return dict(params)
