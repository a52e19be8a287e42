"""Puts the parts of a Slurm site together, with the list of what it leaves out."""

from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.accounting import Accounting
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.nodes import Nodes
from queuetune.traces.sites.slurm.partitions import partition_rows, read_partitions
from queuetune.traces.sites.slurm.preemption import add_preemption
from queuetune.traces.sites.slurm.priority import read_backfill, read_priority
from queuetune.traces.sites.slurm.reservations import Reservations
from queuetune.traces.sites.slurm.unmodelled import Unmodelled
from queuetune.traces.sites.slurm_installed import CANNOT_TELL


def site_from(dumps: Dumps) -> Site:
    left_out = LeftOut()
    unmodelled = Unmodelled(dumps, left_out)
    _note_missing(dumps, left_out)
    partitions, qos = partition_rows(dumps), dumps.by_name("name", "qos")
    nodes = Nodes(dumps, partitions, left_out)
    reservations = Reservations(dumps, nodes, left_out)
    accounting = Accounting(dumps, nodes, left_out, unmodelled)
    qos_entries = accounting.qos(qos, partitions)
    accounts, account_caps = accounting.accounts()
    entries = read_partitions(dumps, partitions, nodes, qos, left_out)
    preemption = add_preemption(dumps, (qos, qos_entries), (partitions, entries), left_out)
    priority = read_priority(dumps, left_out)
    site = Site.parse(
        {
            "nodes": nodes.groups(reservations.by_node),
            "limits": {"accounts": account_caps},
            "priority": priority,
            "backfill": read_backfill(dumps, left_out),
            "accounts": accounts,
            "qos": qos_entries,
            "partitions": entries,
            "preemption": preemption,
            "reservations": reservations.entries,
            "elsewhere": nodes.elsewhere(partitions) if priority.get("size") else {},
        }
    )
    if site.priority.size and not all(group.cpus for group in site.nodes):
        left_out.note("PriorityWeightJobSize: a job's part of the GPUs stands in for its CPUs.")
    if site.priority.fair_share:
        left_out.note("Use from before the history is not counted: fair-share starts from zero.")
        if apart := [name for name in partitions if name not in nodes.partitions]:
            left_out.note("Fair-share also charges for use of {}; the model does not.", *apart)
    installed = _installed(dumps, site, left_out)
    unmodelled.finish(nodes, partitions)
    return site.replace(installed=installed, not_modelled=left_out.sentences())


def _installed(dumps: Dumps, site: Site, left_out: LeftOut) -> Installed | None:
    lua = any(name.endswith("lua") for name in dumps.words("JobSubmitPlugins"))
    if script := dumps.answer or (dumps.script if lua or not dumps.settings else None):
        return script.installed(site, left_out)
    if lua:
        left_out.note(CANNOT_TELL)
    return None


def _note_missing(dumps: Dumps, left_out: LeftOut) -> None:
    rows = dumps.rows
    for what, missing in (
        ("scontrol show config", not dumps.settings),
        ("scontrol show partition", not (rows["printed partition"] or rows["written partition"])),
        ("sacctmgr show qos", dumps.has_accounting and not rows["qos"]),
        ("sacctmgr show assoc", dumps.has_accounting and not rows["association"]),
    ):
        if missing:
            left_out.note(f"`{what}` is not among the dumps, so Slurm's defaults stand in for it.")
