"""Settings from what a user gave, with a site fitted where that is called for."""

from collections.abc import Callable, Mapping
from typing import Any

from queuetune.base.errors import InputError
from queuetune.optimizer.site_fit import fit
from queuetune.simulator.model.names import FIT
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.traces import Trace, workload_of


def settings_for(given: Mapping[str, Any], history: Callable[[], Workload | Trace]) -> Settings:
    """Settings from their fields, where `site` may be "fit". Only then is `history` called."""
    if given.get("site") != FIT:
        return Settings.parse(given)
    _check_fittable(given)
    site = fit.fit_site(workload_of(history()), given.get("gpus"))
    return Settings.parse({**given, "site": site})


def _check_fittable(given: Mapping[str, Any]) -> None:
    """Refuse bad settings before the time that a fit takes is spent."""
    if given.get("target") not in (None, "slurm"):
        raise InputError(
            f"A fitted site follows Slurm's rules, not {str(given['target']).title()}'s. "
            f"Leave out --target, or make a site file with `site read {given['target']}`."
        )
    pool = Settings.parse({"gpus": 1, **given, "site": None})
    pool.replace(site=Site(gpus=pool.gpus))
