"""Settings from what a user gave, with a site fitted where that is called for."""

from collections.abc import Callable, Mapping
from typing import Any

from queuetune.base.errors import InputError
from queuetune.optimizer.site_fit import fit
from queuetune.optimizer.usual_site import fits_by_default
from queuetune.simulator.model import fitting
from queuetune.simulator.model.names import FIT, NO_SITE
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.traces import Trace, workload_of


def settings_for(given: Mapping[str, Any], history: Callable[[], Workload | Trace]) -> Settings:
    """Settings from their fields, where `site` may be "fit" or "none". A fit calls `history`."""
    site = given.get("site")
    if site == FIT:
        _check_fittable(given)
        site = fit.fit_site(workload_of(history()), given.get("gpus"))
    return Settings.parse({**given, "site": None if site == NO_SITE else site})


def with_usual_site(given: Mapping[str, Any], history: Workload | Trace) -> dict[str, Any]:
    """A study's settings, which ask for a fit if they name no site and the history allows one."""
    if given.get("site") is not None:
        return dict(given)
    pool, jobs = Settings.parse(given), workload_of(history)
    if not fits_by_default(jobs, pool):
        return dict(given)
    # A job that is too wide is refused now, and not after the time that a fit takes.
    fitting.fit(jobs, pool.resolved(jobs))
    return {**given, "site": FIT}


def _check_fittable(given: Mapping[str, Any]) -> None:
    """Refuse bad settings before the time that a fit takes is spent."""
    if given.get("target") not in (None, "slurm"):
        raise InputError(
            f"A fitted site follows Slurm's rules, not {str(given['target']).title()}'s. "
            f"Leave out --target, or make a site file with `site read {given['target']}`."
        )
    pool = Settings.parse({"gpus": 1, **given, "site": None})
    pool.replace(site=Site(gpus=pool.gpus))
