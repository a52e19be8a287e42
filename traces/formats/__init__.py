"""One reader for each format. The first that recognises a file reads it."""

from queuetune.traces.formats import (
    generic,
    kubernetes,
    lookalikes,
    philly,
    published,
    ray,
    sacct,
    sacct_json,
    swf,
)
from queuetune.traces.vocabulary import COMMON, keys_of

# Those that look at the first record or line come before those that need a table.
FORMATS = (
    sacct_json.FORMAT,
    philly.FORMAT,
    kubernetes.FORMAT,
    ray.FORMAT,
    swf.FORMAT,
    *lookalikes.FORMATS,
    generic.NATIVE,
    sacct.FORMAT,
    *published.FORMATS,
    generic.TABLE,
)
KNOWN_KEYS = keys_of(COMMON, sacct.VOCABULARY)
