"""CSV files as one table. A few are sampled for the columns' types, to which all are then held."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from fanfold.errors import InputError
from fanfold.inputs.files import paths
from fanfold.inputs.files.paths import File
from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.csv.blocks import Wanted
from fanfold.inputs.tables.csv.cutting import Cutter
from fanfold.inputs.tables.csv.spelling import Guess, Spelling, guessed, wider
from fanfold.inputs.tables.names import UnknownColumnError, place_of
from fanfold.inputs.tables.protocol import Array, Chunk, DataType, Kind, Kinds, Store
from fanfold.inputs.tables.table import CsvOptions

_SAMPLED_FILES = 8
_NEIGHBOUR_ROWS = 2000


class _Sample:
    """Of one file. Columns are known by their places in that."""

    def __init__(self, cutter: Cutter, options: CsvOptions) -> None:
        self.cutter = cutter
        self._options = options
        self._guesses: dict[int, Guess] = {}

    @functools.cached_property
    def columns(self) -> list[Array]:
        """A fault ends a block's part in the sample, and is reported when the job reaches it."""
        places = list(range(len(self.cutter.dialect.names)))
        blocks = self.cutter.sample()
        batches = [block.texts(places, dict.fromkeys(places, pa.binary())) for block in blocks]
        return [pa.concat_arrays([batch.arrays[place] for batch in batches]) for place in places]

    def guess(self, place: int) -> Guess:
        if place not in self._guesses:
            self._guesses[place] = self.guess_from(_as_texts(self.columns[place]))
        return self._guesses[place]

    def guess_from(self, texts: Array) -> Guess:
        given = Spelling(self._options.decimal, self._options.dayfirst)
        guess = guessed(texts, given.decimal)
        spelling = given.filled_from(guess.spelling)
        separator = self.cutter.dialect.syntax.separator
        if spelling.decimal is None and separator != b";":
            if separator == b"," or not any(b"," in bytes(each) for each in texts.buffers()[2:] if each):
                spelling = replace(spelling, decimal=".")
        is_number = buffers.is_number(guess.type)
        if guess.is_ambiguous and (spelling.decimal if is_number else spelling.dayfirst) is None:
            spelling = spelling.filled_from(self._usual)
        if guess.is_ambiguous and is_number and spelling.decimal:
            guess = guessed(texts, spelling.decimal)
        is_settled = (spelling.decimal if is_number else spelling.dayfirst) is not None
        return Guess(guess.type, spelling, guess.is_ambiguous and not is_settled)

    @functools.cached_property
    def _usual(self) -> Spelling:
        """What all the columns that show a spelling agree on."""
        shown = [guessed(_as_texts(column[:_NEIGHBOUR_ROWS])).spelling for column in self.columns]
        marks, orders = ({getattr(each, name) for each in shown} - {None} for name in ("decimal", "dayfirst"))
        return Spelling(marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)


def _as_texts(column: Array) -> Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([each and each.decode(errors="replace") for each in column.to_pylist()], pa.string())


class CsvFiles(Store):
    def __init__(self, files: Sequence[File], options: CsvOptions) -> None:
        self.files = files
        self._options = options
        self._samples: dict[int, _Sample] = {}  # by the file's number
        self._found: dict[int, Guess] = {}  # by reading on, where the samples were not enough
        self._has_rows = False
        numbers = range(len(files))
        first = next((number for number in numbers if self._sample(number).cutter.dialect.names), 0)
        self._samples = {
            number: self._samples[number]
            for number in self._samples
            if number == first or not files[number].regular
        }
        for step in range(1, _SAMPLED_FILES):
            if files[number := first + (len(files) - 1 - first) * step // (_SAMPLED_FILES - 1)].regular:
                self._sample(number)
        self.title = files[first].name
        self.names = self._samples[first].cutter.dialect.names
        self.length = None if self.names else 0
        self.total = sum(file.size for file in files) if all(file.regular for file in files) else None

    def _sample(self, number: int) -> _Sample:
        if number not in self._samples:
            self._samples[number] = _Sample(Cutter(self.files[number], self._options), self._options)
        return self._samples[number]

    def fingerprint(self) -> object | None:
        files = paths.fingerprint(self.files)
        return None if files is None else [repr(self._options), files]

    def _place_in(self, cutter: Cutter, place: int) -> int:
        names = cutter.dialect.names
        try:
            return place if names == self.names else place_of(self.names[place], names, cutter.file.name)
        except UnknownColumnError as error:
            raise InputError(str(error)) from None

    def _guesses(self, place: int) -> Iterator[tuple[_Sample, Guess]]:
        for sample in self._samples.values():
            if sample.columns and len(sample.columns[0]):
                self._has_rows = True
                with contextlib.suppress(InputError):  # reported when the file is reached
                    yield sample, sample.guess(self._place_in(sample.cutter, place))

    def kind_of(self, place: int, wanted: DataType | None) -> Kind | None:
        guesses = [guess for _, guess in self._guesses(place)]
        is_settled = any(guess.type != pa.null() and not guess.is_ambiguous for guess in guesses)
        if not is_settled and not (wanted and buffers.is_text(wanted)):
            if place not in self._found:
                self._read_on(place)
            guesses.append(self._found[place])
        type = functools.reduce(wider, [guess.type for guess in guesses], pa.null())
        return Kind(wanted or type) if wanted or self._has_rows else None

    def _read_on(self, place: int) -> None:
        """Until some block has a value in the column, or one that settles its spelling."""
        self._found[place] = Guess(pa.null())
        with contextlib.suppress(InputError):
            for file in self.files:
                if not file.regular:
                    continue
                cutter = Cutter(file, self._options)
                for block in filter(None, cutter.blocks() if cutter.dialect.names else ()):
                    own = self._place_in(cutter, place)
                    texts = block.texts([own]).arrays[own]
                    self._has_rows |= len(texts) > 0
                    guess = _Sample(cutter, self._options).guess_from(texts)
                    if guess.type != pa.null():
                        self._found[place] = guess
                        if not guess.is_ambiguous:
                            return

    def _spelling(self, place: int, cutter: Cutter) -> Spelling:
        """The file's own if it was sampled, and then that of the files with the same separator."""
        alike = [
            each for each in self._guesses(place) if each[0].cutter.dialect.syntax == cutter.dialect.syntax
        ]
        alike.sort(key=lambda each: each[0].cutter.file != cutter.file)
        guesses = [*(guess for _, guess in alike), self._found.get(place, Guess(pa.null()))]
        given = Spelling(self._options.decimal, self._options.dayfirst)
        return functools.reduce(Spelling.filled_from, [guess.spelling for guess in guesses], given)

    def chunks(self, kinds: Kinds, rows: int) -> Iterator[Chunk | None]:
        for number, file in enumerate(self.files):
            cutter = self._samples[number].cutter if number in self._samples else Cutter(file, self._options)
            if not cutter.dialect.names:
                continue
            wanted: dict[int, Wanted | str] = {}
            for place in kinds:
                try:
                    wanted[place] = Wanted(self._place_in(cutter, place), self._spelling(place, cutter))
                except InputError as error:
                    wanted[place] = str(error)
            for block in cutter.blocks():
                yield block and replace(block, wanted=wanted)
