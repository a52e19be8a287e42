from .config_file import read_config
from .history_file import read_trace
from .jobs.read_options import ReadOptions
from .jobs.trace import Trace, TraceSummary, workload_of
from .sites.site_file import read_site
from .speedup_file import read_speedups
from .synthetic.curves import builtin_speedups
from .synthetic.generator import generate
from .writers import write_speedups, write_trace

__all__ = [
    "ReadOptions",
    "Trace",
    "TraceSummary",
    "builtin_speedups",
    "generate",
    "read_config",
    "read_site",
    "read_speedups",
    "read_trace",
    "workload_of",
    "write_speedups",
    "write_trace",
]
