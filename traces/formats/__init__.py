"""One reader for each format. The first that recognises a file reads it."""

from queuetune.traces.cells.column_names import COMMON, keys_of
from queuetune.traces.formats import generic, lookalikes, pbs, philly, published, ray_tasks, swf
from queuetune.traces.formats.kubernetes import listing
from queuetune.traces.formats.lsf import bacct, bjobs
from queuetune.traces.formats.slurm import sacct, sacct_json

# Those that look at the first record or line come before those that need a table.
FORMATS = (
    sacct_json.FORMAT,
    philly.FORMAT,
    *pbs.FORMATS,
    listing.FORMAT,
    ray_tasks.FORMAT,
    swf.FORMAT,
    bacct.FORMAT,
    lookalikes.FORMAT,
    bjobs.FORMAT,
    generic.NATIVE,
    sacct.FORMAT,
    *published.FORMATS,
    generic.TABLE,
)
KNOWN_KEYS = keys_of(COMMON, sacct.VOCABULARY)
