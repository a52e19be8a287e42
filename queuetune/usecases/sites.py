"""Getting a site: fitted to a history, read from a scheduler's dumps, or from its own file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.base.value import Value
from queuetune.optimizer.site_fit import fit
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Fitted, Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.site_wording import describe_site
from queuetune.traces import Trace, workload_of
from queuetune.traces.files.content import Source
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.sites.kueue import KUEUE_DUMP, read_kueue
from queuetune.traces.sites.site_file import site_json, site_text
from queuetune.traces.sites.slurm import read_slurm
from queuetune.traces.sites.slurm_dumps import DUMP
from queuetune.traces.sites.volcano import VOLCANO_DUMP, read_volcano

_READERS: dict[str, tuple[Callable[..., Site], str]] = {
    "slurm": (read_slurm, DUMP),
    "kueue": (read_kueue, KUEUE_DUMP),
    "volcano": (read_volcano, VOLCANO_DUMP),
}
"""Each with the one command that makes its dumps."""
DUMP_COMMANDS = {scheduler: command for scheduler, (_, command) in _READERS.items()}


class SiteReport(Value):
    """A site, and what is known about it."""

    site: Site
    description: list[str]
    """Its rules in plain words."""
    not_modelled: list[str]
    """The scheduler's settings that bear on waits and that the site leaves out: its own list."""
    trust: Trust | None
    """How well it reproduces a history, if there is one."""
    file: str
    """The text of its site file."""


def fit_site(
    workload: Workload | Trace, gpus: int | None = None, *, until: float | str | None = None
) -> SiteReport:
    """Fit a site to the jobs submitted before `until`, and check it on the later ones.

    `until` is a date or a second of the trace's clock; by default it halves the jobs.
    Left out, `gpus` is found from the record too.
    """
    jobs = workload_of(workload)
    if gpus is not None:
        Settings.parse({"gpus": gpus})
    split = None if until is None else Fitted.parse({"until": until}).until
    return check_site(fit.fit_site(jobs, gpus, until=split), jobs)


def dump_command(scheduler: Target) -> str:
    """The shell command that makes what `read_scheduler` reads."""
    return _READERS[scheduler][1]


def read_scheduler(
    scheduler: Target, sources: Sequence[Source], *, gpu_resources: Sequence[str] = ()
) -> SiteReport:
    """Read a site from a scheduler's own dumps. A folder stands for the files in it.

    `gpu_resources` names further resources that count as GPUs on Kueue and Volcano.
    """
    if scheduler not in _READERS:
        raise InputError(f"Cannot read {scheduler!r}. Choose from {', '.join(_READERS)}.")
    if isinstance(sources, str | Path):
        sources = [sources]
    read, command = _READERS[scheduler]
    if not sources:
        raise InputError(f"Give the scheduler's dumps. This makes them: {command}")
    given = [gpu_resources] if isinstance(gpu_resources, str) else gpu_resources
    names = ReadOptions.parse({"gpu_resources": given}).gpu_resources
    if names and scheduler == "slurm":
        raise InputError("--gpu-resource is for Kueue and Volcano. Slurm's GPUs are its GRES gpu.")
    files = [file for source in sources for file in _files(source)]
    return check_site(read(files, names) if names else read(files))


def check_site(site: Site | SiteReport, workload: Workload | Trace | None = None) -> SiteReport:
    """Describe a site and, given a history, say how far to trust it on the jobs that it admits."""
    site, trust = Site.of(site), None
    if workload is not None:
        settings = Settings(gpus=site.total_gpus, site=site, too_wide="drop", predict_on="exact")
        trust = check_trust(workload_of(workload), settings)
    return SiteReport(
        site=site,
        description=describe_site(site),
        not_modelled=list(site.not_modelled),
        trust=trust,
        file=site_text(site),
    )


def write_site(site: Site | SiteReport, path: Path | str) -> None:
    """As YAML, or as JSON if the name ends in .json."""
    text = site_json if Path(path).suffix.lower() == ".json" else site_text
    write_text(path, text(Site.of(site)))


def _files(source: Source) -> list[Source]:
    if not isinstance(source, str | Path) or not Path(source).is_dir():
        return [source]
    files = [x for x in sorted(Path(source).iterdir()) if x.is_file() and x.name[0] != "."]
    if not files:
        raise InputError(f"The folder {source} holds no files. Give the scheduler's dumps.")
    return list(files)
