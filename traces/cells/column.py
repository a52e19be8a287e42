"""One column of text cells. Python sees each distinct cell once; Arrow does the rest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.input_limits import MAX_TEXT

_MISSING_CELLS = pa.array(sorted(MISSING), pa.large_string())
_BATCH = 2**16


@dataclass(frozen=True)
class Column:
    name: str
    cells: pa.Array
    places: Ints
    noun: str
    unit: str | None = None

    def take(self, rows: Flags) -> Self:
        return replace(self, cells=self.cells.filter(rows), places=self.places[rows])

    def matches(self, pattern: str) -> Flags:
        """Which cells hold a match of an RE2 pattern, in any letter case."""
        found = pc.match_substring_regex(self.cells, pattern, ignore_case=True)
        return np.asarray(found, dtype=np.bool_)

    def distinct(self, pattern: str) -> list[str]:
        """The different cells that match, folded."""
        return list(map(fold, pc.unique(self.cells.filter(self.matches(pattern))).to_pylist()))

    def texts(self) -> Texts:
        encoded = self.cells.dictionary_encode()
        texts = encoded.dictionary.to_numpy(zero_copy_only=False)
        unusual = pc.match_substring_regex(encoded.dictionary, f"^'|[^ -~]|^.{{{MAX_TEXT}}}.")
        for index in np.flatnonzero(np.asarray(unusual)):
            texts[index] = clean_text(texts[index])
        return np.asarray(texts[np.asarray(encoded.indices)], dtype=object)

    def mapped(self, read: Callable[[str], object], dtype: type = object) -> NDArray[Any]:
        """What each row's cell means. A ValueError names what is wrong with a cell."""
        encoded = self.cells.dictionary_encode()
        codes, values = np.asarray(encoded.indices), []
        for first in range(0, len(encoded.dictionary), _BATCH):
            for text in encoded.dictionary[first : first + _BATCH].to_pylist():
                try:
                    values.append(read(text))
                except ValueError as error:
                    raise self.error(codes == len(values), str(error)) from None
        return np.asarray(np.array(values, dtype)[codes])

    def cast(self, *types: pa.DataType) -> Floats | None:
        """The quick way: through these Arrow types to numbers. None if any cell resists."""
        missing = pc.is_in(pc.ascii_lower(self.cells), _MISSING_CELLS)
        values = pc.if_else(missing, None, self.cells)
        try:
            # A cast goes on after a failure, slowly, so try a few cells first.
            for part in (values[:100], values):
                for kind in types:
                    part = part.cast(kind)
        except pa.ArrowInvalid:
            return None
        return np.array(part.cast(pa.float64(), safe=False), dtype=np.float64)

    def convert(self, parse: Callable[[str], float]) -> Floats:
        """Parse each folded cell. A missing one is NaN."""
        return self.mapped(
            lambda cell: math.nan if (text := fold(cell)) in MISSING else parse(text), np.float64
        )

    def error(self, rows: Flags, problem: str) -> InputError:
        """About the first of these rows. A problem with no remedy of its own gets the usual."""
        row = int(np.argmax(rows))
        remedy = "" if problem.endswith(".") else f". Mend or remove that {self.noun}."
        return InputError(
            f"{self.noun.capitalize()} {self.places[row]}: {quoted(self.cells[row].as_py())} "
            f"in column {quoted(self.name)} {problem}{remedy}"
        )
