"""What a rank can do with its part. Each is the mapper of a plain job, with a record for each rank."""

from __future__ import annotations

import os
from typing import NamedTuple

from fanfold import reducers
from fanfold.cluster.spread.holding import Ticket, held
from fanfold.cluster.wire import CompiledWire, PlainWire
from fanfold.devices.python.shipping import Shared
from fanfold.errors import InputError
from fanfold.extras import missing
from fanfold.float_mode import in_default_mode
from fanfold.partials.spilling import size_of
from fanfold.results import KeyedResult
from fanfold.results.columns import Fields, pairs_of

_OBJECT_BYTES = 64  # a guess, for a row that lies in no array


class Part(NamedTuple):
    holder: int
    length: int
    size: int  # in bytes
    ordered: bool
    form: Fields  # its pairs, but none of them


def pairs_in(result: KeyedResult) -> Fields:
    return pairs_of(result.key_column, result.value_column)


def part_of(result: KeyedResult, holder: int) -> Part:
    pairs = pairs_in(result)
    return Part(
        holder, len(pairs), max(size_of(pairs), _OBJECT_BYTES * len(pairs)), result.ordered, pairs.cut(0, 0)
    )


def result_held(ticket: Ticket) -> KeyedResult:
    part = held(ticket).part
    assert part is not None
    return part


@in_default_mode
def finish(holder: int, *, ticket: Ticket, finishing: bytes) -> bytes:
    """For a compiled job, `finishing` has the reducer and the layouts, which its kernel came without."""
    mine = held(ticket)
    wire, share = mine.wire, mine.share
    mine.wire = mine.share = None
    if isinstance(wire, PlainWire):
        mine.shared, mine.part = wire.shared, share.result()
    else:
        assert isinstance(wire, CompiledWire)
        mine.shared, bare = Shared(), wire.outline
        reducer, emitted, folded = mine.shared.loads(finishing)
        outline = reducers.Outline(emitted, bare.accumulators, list(bare.numbers), folded, bare.owners)
        mine.part = reducers.finish(reducer, outline, share, wire.combine)
    return mine.shared.dumps_reply(part_of(result_held(ticket), holder))


def fetch(holder: int, *, ticket: Ticket, start: int, stop: int) -> bytes:
    shared = held(ticket).shared
    assert shared is not None
    return shared.dumps_reply(pairs_in(result_held(ticket)).cut(start, stop))


def stage(holder: int, *, ticket: Ticket, folder: str) -> None:
    write_staged(result_held(ticket), folder, holder, ticket)


def publish(holder: int, *, ticket: Ticket, folder: str) -> str:
    """No part has its name until all have been written, lest some be taken for the whole."""
    path = os.path.join(folder, f"part-{holder:05}.parquet")
    os.replace(_staged(folder, holder, ticket), path)
    return path


def write_staged(result: KeyedResult, folder: str, holder: int, ticket: Ticket) -> None:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise missing("tables", "to_parquet() needs pyarrow") from error
    try:
        os.makedirs(folder, exist_ok=True)
        if any(name.endswith(".parquet") for name in os.listdir(folder)):
            raise InputError(
                f"{folder} has Parquet files in it already. Delete them, or give another folder."
            )
        pyarrow.parquet.write_table(result.to_arrow(), _staged(folder, holder, ticket))
    except FileExistsError:
        raise InputError(f"{folder} is a file. to_parquet() needs a folder for each rank's part.") from None
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror or error}.") from None


def _staged(folder: str, holder: int, ticket: Ticket) -> str:
    return os.path.join(folder, f".part-{holder:05}-{ticket.stamp.hex()}")
