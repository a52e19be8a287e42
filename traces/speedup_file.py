"""Reading speed-up curves."""

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.errors import InputError, LimitError
from queuetune.base.words import listed, quoted
from queuetune.simulator.model.speedups import Speedups
from queuetune.traces.cells.column_names import COMMON, keys_of
from queuetune.traces.cells.conventions import Spelling
from queuetune.traces.files.content import Source, open_content
from queuetune.traces.files.input_limits import MAX_CURVE_BYTES, MAX_CURVE_POINTS
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.base_table import MISSHAPEN
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields

_VOCABULARY = {
    "model": f"{COMMON['model']} name",
    "gpus": f"{COMMON['gpus']} width",
    "speedup": "speedup speedups",
}


def read_speedups(source: Source) -> Speedups:
    """Curves from any table with `model`, `gpus` and `speedup`.

    Widths that are left out are filled in on a straight line, starting from 1 on one GPU.
    """
    try:
        with open_content(source, MAX_CURVE_BYTES) as content:
            return _read(Document(content, keys_of(_VOCABULARY), ReadOptions(), ReadLog()))
    except InputError as error:
        raise type(error)(f"Speed-up curves: {error}") from None


def _read(document: Document) -> Speedups:
    fields, log = Fields(document, _VOCABULARY), document.log
    if missing := [field for field in _VOCABULARY if field not in fields]:
        raise InputError(
            f"No column is named {' or '.join(missing)}. The columns are "
            f"{listed(document.table.header)}; name them model, gpus and speedup."
        )
    # Speed-ups start near 1, so 1,820 is never in the thousands unless others have points.
    commas = fields.matches("speedup", ",").sum() > fields.matches("speedup", r"\.").sum()
    spelling = Spelling([], log, decimal="comma" if commas else "point")
    models = fields.labels("model")
    gpus, speedups = spelling.numbers(fields["gpus"]), spelling.numbers(fields["speedup"])
    if log.skipped[MISSHAPEN]:
        place = log.places[MISSHAPEN][0]
        raise InputError(f"Line {place} has the {MISSHAPEN}. Mend or remove that line.")
    if not len(models):
        raise InputError("The file has column names but no rows. Add one for each model and width.")
    problems = (
        ("model", models == "", "names no model"),
        ("gpus", ~((gpus >= 1) & (gpus == np.round(gpus))), "is not a whole number from 1"),
        ("speedup", ~((speedups >= 1e-6) & (speedups <= 1e9)), "is not from 1e-6 to 1e9"),
        (
            "speedup",
            (gpus == 1) & ~np.isclose(speedups, 1, rtol=1e-9, atol=0),
            "must be 1 on one GPU. Divide each model's figures by its figure on one GPU.",
        ),
    )
    for field, rows, problem in problems:
        if rows.any():
            raise fields[field].error(rows, problem)
    points: dict[str, dict[float, float]] = {}
    for model, width, speedup in zip(models, gpus, speedups, strict=True):
        if points.setdefault(model, {}).setdefault(width, speedup) != speedup:
            raise InputError(f"{quoted(model)} has two speed-ups on {width:g} GPUs. Keep one.")
    if sum(map(max, points.values())) > MAX_CURVE_POINTS:
        raise LimitError(
            f"The curves' widths add up to more than {MAX_CURVE_POINTS:,}, which is the limit. "
            "End them at the widest job."
        )
    return Speedups({model: _filled(curve).tolist() for model, curve in points.items()})


def _filled(curve: dict[float, float]) -> Floats:
    widths, speedups = zip(*sorted({1.0: 1.0, **curve}.items()), strict=True)
    return np.asarray(np.interp(np.arange(1, widths[-1] + 1), widths, speedups))
