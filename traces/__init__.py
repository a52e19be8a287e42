"""Reading, writing and generating workloads."""

from queuetune.traces.config_file import read_config
from queuetune.traces.options import ReadOptions
from queuetune.traces.reading import read_trace
from queuetune.traces.speedup_file import read_speedups
from queuetune.traces.synthetic.curves import builtin_speedups
from queuetune.traces.synthetic.generator import generate
from queuetune.traces.trace import Trace, TraceSummary, workload_of
from queuetune.traces.writing import write_speedups, write_trace

__all__ = [
    "ReadOptions",
    "Trace",
    "TraceSummary",
    "builtin_speedups",
    "generate",
    "read_config",
    "read_speedups",
    "read_trace",
    "workload_of",
    "write_speedups",
    "write_trace",
]
