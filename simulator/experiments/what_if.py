"""The same workload with one thing varied: a setting of the site, its size, or what jobs do."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.simulator.experiments.resizing import resized
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.admission import never_admitted, why_never_admitted
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.setting_table import (
    Place,
    is_max_time,
    is_usual_cap,
    place_of,
    setting_at,
)
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, value_at
from queuetune.simulator.model.workload import Workload

_LABELS = {
    "sigma": "estimate error (sigma)",
    "restart-cost": "restart cost (seconds)",
    "load": "offered load",
    "gpus": "cluster size (GPUs)",
}


def factor_label(factor: str, settings: Settings) -> str:
    """A factor is one of those above, or a setting of the site, such as `limits.user.jobs`."""
    if factor in _LABELS:
        return _LABELS[factor]
    setting = setting_at(place := _place(factor, settings))
    return setting.words_at(place) + " (seconds)" * (setting.unit == "seconds")


def usual_values(factor: str, workload: Workload, settings: Settings) -> list[float]:
    """A range that brackets what real clusters see."""
    match factor:
        case "sigma":
            return [0, 0.5, 1, 2]
        case "restart-cost":
            # What a restart does to a cluster depends on its length beside the mean job's.
            mean = workload.foreground.duration.mean()
            return [float(f"{part * mean:.2g}") for part in (0, 0.002, 0.01, 0.05, 0.2)]
        case "load":
            return [0.5, 0.7, 0.85, 0.95]
        case "gpus" if not settings.pooled:
            return sorted(
                {float(resized(settings.cluster, by).total_gpus) for by in (1, 1.25, 1.5, 2)}
            )
        case "gpus":
            refuses_wide = settings.mode == "gang" and settings.too_wide == "error"
            least = np.ceil(workload.gpus.max()) if refuses_wide else 1
            sizes = np.round(settings.gpus * np.array([0.75, 1, 1.25, 1.5, 2]))
            return [float(size) for size in np.unique(np.maximum(sizes, least))]
    setting = setting_at(place := _place(factor, settings))
    values = []
    for value in setting.worth_trying(value_at(settings.cluster, place), settings.gpus):
        with suppress(InputError):
            _with_setting(place, value, workload, settings.cluster)
            values.append(value)
    return values


def vary(
    factor: str, value: float, workload: Workload, settings: Settings
) -> tuple[Workload, Settings]:
    match factor:
        case "sigma":
            return workload, settings.replace(estimates="noisy", predict_on="noisy", sigma=value)
        case "restart-cost":
            return workload, settings.replace(restart_cost=value)
        case "load":
            return _at_load(workload, settings.gpus, value), settings
        case "gpus":
            site = resized(settings.cluster, Settings.parse({"gpus": value}).gpus / settings.gpus)
            return workload, settings.replace(gpus=site.total_gpus, site=settings.site and site)
    site = _with_setting(_place(factor, settings), value, workload, settings.cluster)
    return workload, settings.replace(site=site)


def vary_change(
    factor: str, value: float, policy: Policy, jobs: Workload, today: Settings
) -> Policy:
    """What a change sets is varied too: its quotas grow, and a swept setting overrides it."""
    if isinstance(policy, str) or not policy.site:
        return policy
    _, varied = vary(factor, value, jobs, today.replace(site=policy.applied_to(today.cluster)))
    values = {place: value_at(varied.cluster, place) for place in policy.site}
    # Once the change is made, another cap may be the commonest.
    for place in filter(is_usual_cap, policy.site):
        values[place] = value if ".".join(place) == factor else policy.site[place]
    return policy.replace(site=SiteChange(values))


def _with_setting(place: Place, value: float, jobs: Workload, site: Site) -> Site:
    """Every step has the same jobs, so a value that shuts one out is refused."""
    changed = SiteChange({place: value}).applied_to(site)
    if (shut_out := never_admitted(jobs, changed) & ~never_admitted(jobs, site)).any():
        why = why_never_admitted(jobs, int(shut_out.argmax()), changed)
        raise InputError(f"{'.'.join(place)} cannot be swept to {value:g}. {why}.")
    return changed


def _place(factor: str, settings: Settings) -> Place:
    if "." not in factor and not is_max_time((factor,)):
        raise InputError(
            f"Cannot sweep {factor!r}. Choose from {', '.join(_LABELS)}, "
            "or name a setting of the site, such as limits.user.jobs."
        )
    place = place_of(factor)
    if settings.pooled:
        raise InputError(f"One pool has no {factor}. Give --site FILE or --site fit.")
    if setting_at(place).unit == "choice":
        raise InputError(
            f"{factor} is no number. Set it in a change, and compare that with --config."
        )
    return place


def _at_load(workload: Workload, gpus: int, load: float) -> Workload:
    """The same jobs, with the gaps between arrivals stretched or shrunk."""
    present = workload.offered_load(gpus)
    if present is None:
        raise InputError("All jobs arrive at once, so there is no load to sweep.")
    if not 0.001 <= load <= 100:
        raise InputError(f"A load is from 0.001 to 100, where 1 fills the cluster; not {load:g}.")
    first = workload.submit_time[0]
    return replace(workload, submit_time=first + (workload.submit_time - first) * present / load)
