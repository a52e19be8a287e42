"""Making a change that was applied part of today, and finding out which one that is."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from queuetune.base.errors import InputError, NotFoundError
from queuetune.exporters.options import queue_names
from queuetune.optimizer import succession
from queuetune.optimizer.advice.follow_up import on_one_clock
from queuetune.optimizer.front import Point
from queuetune.simulator.experiments.resizing import resized
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import installed_of as installed_of
from queuetune.simulator.model.in_force import installed_queues
from queuetune.simulator.model.names import FIT, NO_SITE
from queuetune.simulator.model.settings import InForce, PoolInstallation, Settings
from queuetune.simulator.model.sites.bounds import MAX_SENTENCES
from queuetune.simulator.model.sites.installed import (
    MAX_EARLIER,
    PREFIX,
    Installed,
    SiteInstallation,
    is_our_class,
)
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.points import get_point
from queuetune.storage.records import Study
from queuetune.storage.studies import get_study
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.traces import Trace, workload_of
from queuetune.traces.sites.slurm_installed import CANNOT_TELL


def with_installed(
    db: Database, settings: Settings, point_id: int, history: Workload | Trace | None = None
) -> Settings:
    """These settings, with a stored point's change as part of today.

    Their site may be from before the change or from after it. With none, that of the point's study
    is taken. The `history` that they are for tells its clock, and the names of our classes in it.
    """
    point = get_point(db, point_id)
    study = get_study(db, point.study)
    _require_same_scheduler(point, study, settings)
    if any(each.point == point_id for each in _installations(settings)):
        return settings
    studied = load_workload(db, study.workload)
    jobs = None if history is None else workload_of(history)
    since = float(studied.submit_time[-1]) if jobs is None or on_one_clock(jobs, studied) else None
    if not (settings.site or study.settings.site):
        return _on_pool(point, study, settings, since)
    site = settings.site or _own_site(point, study, settings.gpus)
    try:
        site = _on_site(db, point, study, site, since)
    except InputError as error:
        reason = str(error).removeprefix("The change does not suit the site: ").rstrip(".")
        raise InputError(
            f"Point {point_id} does not suit this site: {reason}. Give the site of its cluster, "
            f"or leave out --site for that of study {study.id}."
        ) from None
    return settings.replace(site=site if jobs is None else knowing_our_classes(site, point, jobs))


def installed_settings(
    db: Database, given: Mapping[str, Any], point_id: int, history: Callable[[], Workload | Trace]
) -> Settings:
    """The same from the fields of Settings, where `site` may be "fit" or "none".

    A history with periods under two rules fits neither, so the study's site stands for a fit.
    """
    study, site = get_study(db, get_point(db, point_id).study), given.get("site")
    if site == (NO_SITE if study.settings.site else FIT):
        searched = "on a site" if study.settings.site else "for one pool"
        raise InputError(f"Point {point_id} was searched {searched}. Leave out --site {site}.")
    if site in (None, FIT, NO_SITE):
        given = {**given, "site": None, "gpus": given.get("gpus") or study.settings.gpus}
    return with_installed(db, Settings.parse(given), point_id, history())


def installed_elsewhere(
    db: Database, sites: Mapping[str, Site], point_id: int, history: Workload | Trace
) -> dict[str, Site]:
    """Sites that are compared with today's keep its change, wherever that suits them."""
    found = dict(sites)
    for name, site in sites.items():
        with suppress(InputError):
            today = Settings(gpus=site.total_gpus, site=site)
            found[name] = with_installed(db, today, point_id, history).cluster
    return found


def recognised(db: Database, site: Site, candidates: Iterable[int] = ()) -> int | None:
    """The latest stored point that a freshly read site shows to be installed.

    Queues carry their point's mark. Of the `candidates`, one also counts if the site has its queues
    and the values that it sets.
    """
    site = Site.of(site)
    mark = site.installed.mark if site.installed else None
    ids = {*candidates, *([int(mark.partition("-")[0])] if mark else [])}
    for point_id in sorted(ids, reverse=True):
        # It may have been deleted, or name what this site lacks.
        with suppress(NotFoundError, InputError):
            point = get_point(db, point_id)
            if _shows(db, site, point, get_study(db, point.study)):
                return point_id
    return None


def mark_of(db: Database, point: Point) -> str:
    """Searches are repeatable, so another cluster's database may have the same id and queues."""
    study = get_study(db, point.study)
    jobs = get_workload(db, study.workload)
    facts = [study.settings.gpus, jobs.jobs, round(jobs.gpu_seconds), round(jobs.span_seconds)]
    weights = [queue.weight for queue in point.config.queues]
    text = json.dumps([facts, weights, point.config.bounds(), point.config.points])
    return f"{point.id}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def knowing_our_classes(site: Site, point: Point, jobs: Workload) -> Site:
    """A history from Kubernetes has the classes that the router gave, which are no job's own."""
    if not (teams := site.kueue or site.volcano):
        return site
    installed = site.installed or Installed()
    if not installed.mark and (prefix := _prefix_in(jobs, point.config)):
        installed = installed.replace(prefix=prefix)
    own = [each for each in teams.priority_classes if not is_our_class(each.name, installed)]
    return site.replace(
        installed=installed, **{site.scheduler: teams.replace(priority_classes=own)}
    )


def _prefix_in(jobs: Workload, config: Config) -> str | None:
    endings = "|".join(queue_names(config, "")) if config.brings_queues else "(?!)"
    found = (re.fullmatch(f"({PREFIX})(?:{endings})", name) for name in sorted(set(jobs.qos)))
    return next((match[1] for match in found if match), None)


def _shows(db: Database, site: Site, point: Point, study: Study) -> bool:
    if site.installed and site.installed.mark == mark_of(db, point):
        return True
    made_for = study.settings.site or site
    if not succession.may_be_one_cluster(made_for, site):
        return False
    changed = succession.settings_changed(point.config, made_for)
    if not point.config.brings_queues:
        undone = not (installed_queues(site) or CANNOT_TELL in site.not_modelled)
        if installed_queues(made_for) and undone:
            return False
        return bool(changed) and succession.stands(
            succession.located(changed, made_for, site), site
        )
    if site.installed and "-" in (site.installed.mark or ""):
        return False
    queues = succession.queues_of(point.config, made_for, site)
    return succession.same_queues(queues, installed_queues(site), site.total_gpus) and (
        succession.stands(succession.located(changed, made_for, site), site)
    )


def _require_same_scheduler(point: Point, study: Study, settings: Settings) -> None:
    own, mode = study.settings, "gang" if settings.site else settings.mode
    if mode not in (None, own.mode):
        raise InputError(
            f"Point {point.id} is for {own.mode} mode, where size means something else than in "
            f"{mode} mode. Leave out --{'site' if settings.site else 'mode'}, or name another."
        )
    if own.scheduler and settings.scheduler not in (None, own.scheduler):
        raise InputError(
            f"Point {point.id} is for {own.scheduler.title()}, and this cluster runs "
            f"{str(settings.scheduler).title()}. Name a point of this cluster's studies."
        )


def _installations(settings: Settings) -> list[Any]:
    """Oldest first."""
    latest = settings.site.installed if settings.site else settings.in_force
    if latest is None:
        return []
    kind = SiteInstallation if settings.site else PoolInstallation
    return [
        *latest.earlier,
        kind.parse({name: getattr(latest, name) for name in kind.model_fields}),
    ]


def _on_pool(point: Point, study: Study, settings: Settings, since: float | None) -> Settings:
    earlier = _installations(settings) or _installations(study.settings)
    # With no mode, an export to a scheduler that never resizes jobs can still simulate it.
    config = point.config.replace(mode=None)
    return settings.replace(
        mode=study.settings.mode,
        target=settings.target or study.settings.target,
        in_force=InForce(
            point=point.id, since=since, config=config, earlier=earlier[-MAX_EARLIER:]
        ),
    )


def _own_site(point: Point, study: Study, gpus: int) -> Site:
    site = study.settings.cluster
    if gpus == site.total_gpus:
        return site
    if (grown := resized(site, gpus / site.total_gpus)).total_gpus != gpus:
        raise InputError(
            f"The site of point {point.id} has {site.total_gpus:,} GPUs, and its nodes make "
            f"{grown.total_gpus:,} but not {gpus:,}. Leave out --gpus, or give a site file."
        )
    if not site.installed:
        return grown
    queues = succession.carried_over(site.installed.queues, site, grown)
    return grown.replace(installed=site.installed.replace(queues=queues))


def _on_site(db: Database, point: Point, study: Study, site: Site, since: float | None) -> Site:
    made_for, found = study.settings.site or site, site.installed or Installed()
    changed = succession.settings_changed(point.config, made_for)
    changed = succession.located(changed, made_for, site)
    new = succession.queues_of(point.config, made_for, site)
    marked = found.mark == mark_of(db, point)
    shown = marked or bool(new and succession.same_queues(new, found.queues, site.total_gpus))
    if study.settings.pooled and not shown:
        raise InputError("it was searched for one pool, and the site does not show its queues")
    earlier = _earlier(study, site, shown)
    if not (shown or found.point or (changed and succession.stands(changed, site))):
        # The file may be from before the earlier changes too.
        for each in earlier:
            site = succession.applied(each.changed, site)
    # A site that bears the point's mark was read after the change, so its values are the real ones.
    site = site if marked else succession.applied(changed, site)
    notices = succession.set_otherwise(changed, site)
    before = earlier[-1].queues if earlier else ()
    queues = new or found.queues or before
    if shown:
        queues, since = found.queues, since if found.since is None else found.since
    elif new and found.queues and not succession.same_queues(found.queues, before, site.total_gpus):
        queues = found.queues
        notices.append("The site shows other queues than the change's, and those stay.")
    installed = found.replace(
        point=point.id,
        since=since,
        queues=queues,
        changed=changed,
        mark=found.mark if queues == found.queues else None,
        earlier=earlier[-MAX_EARLIER:],
        notices=notices[:MAX_SENTENCES],
    )
    if not site.installed and made_for.installed:
        installed = installed.replace(prefix=made_for.installed.prefix)
    return site.replace(installed=installed)


def _earlier(study: Study, site: Site, shown: bool) -> list[SiteInstallation]:
    """The changes before a point of this study, in the terms of this site."""
    own = _installations(Settings(gpus=site.total_gpus, site=site))
    if own and own[-1].point:
        return own
    made_for = study.settings.cluster
    known = [
        each.replace(
            queues=succession.carried_over(each.queues, made_for, site),
            changed=succession.located(each.changed, made_for, site),
        )
        for each in (_installations(study.settings) if study.settings.site else ())
    ]
    # Queues that were read, and that the study did not know of, came before the point or after it.
    before = not (shown or known) and own and (own[-1].since or 0) < study.created_at.timestamp()
    return own if before else known
