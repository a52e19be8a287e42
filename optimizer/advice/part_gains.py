"""What each part of a change gives."""

from queuetune.base.errors import InputError
from queuetune.base.words import counted
from queuetune.optimizer.advice.advice import PartGain
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.parts import Part, parts_of
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import installed_queues
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import describe_settings, describe_shares


def part_gains(contest: Contest, entry: Contestant, config: Config) -> list[PartGain]:
    """The one that gives most first. `entry` is the whole change's."""
    site, sign = contest.replicas.original.settings.cluster, contest.wish.quantity.sign
    found = [
        PartGain(
            kind=part.kind,
            words=_words(part, config, site),
            gain=_gain(contest, entry, part, site),
        )
        for part in parts_of(config)
    ]
    return sorted(found, key=lambda part: sign * part.gain.ratio if part.gain else 0)


def _gain(contest: Contest, entry: Contestant, part: Part, site: Site) -> PairedGain | None:
    try:
        part.without.applied_to(site)
    except InputError:  # The rest needs it, as a lower quota needs a lower lending limit.
        return None
    return contest.gain(entry, over=contest.enter(part.without))


def _words(part: Part, config: Config, site: Site) -> str:
    if part.kind == "queues":
        instead = ", in place of the installed ones" * bool(installed_queues(site))
        return f"Jobs are sorted into {counted(len(config.queues), 'queue')}{instead}."
    if part.kind == "share":
        return " ".join(describe_shares(config))
    assert config.site
    return " ".join(describe_settings({x: config.site[x] for x in part.places}, site))
