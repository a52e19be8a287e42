"""Slurm, for a pool that the queues have to themselves: a QOS for each."""

from queuetune.base.words import a_few
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.slurm import installation, pool
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.entitlements import Cap, Qos
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import job_rules
from queuetune.simulator.model.targets import slurm_caps, slurm_priorities

CHECKED = (
    "The Slurm model was checked against a real Slurm 22.05 with fake GPUs on one node: it loads "
    "the files, routes as the simulator does, and a replay of jobs is compared with the "
    "simulation."
)
COEXISTENCE = (
    "A Slurm job has one QOS. A job that asks for one of your own keeps it, and so does a job "
    "without GPUs; any other gets one of these in place of its default QOS. The figures assume "
    "that these QOS have all {gpus} GPUs to themselves in one partition, and that no other "
    "priority factor, such as fairshare or age, reorders their jobs."
)
_MAPPINGS = {
    "priority": "a heavier queue's jobs always go first",
    "caps": "each queue is capped at its share, which is never lent, and jobs go by arrival",
    "priority-caps": "each queue is capped at its share, which is never lent, and a heavier "
    "queue's jobs go first",
}
_WARNING = (
    "GPU jobs lose the limits, usage factor and preemption rights of their default QOS. The new "
    "settings outweigh fair-share, and change backfill in every partition. install.sh checks the "
    "live settings, and stops where that would do harm. To keep your rules, export an overlay "
    "with --site."
)
_INSTALL = installation.INSTALL.replace(
    text="Install. It checks again, then creates the QOS for every user, edits slurm.conf, adds "
    "one line to your job_submit.lua, and routes the waiting jobs. If a step fails, it takes all "
    "of them back. Where slurmctld needs a restart, it makes one or tells you to. Afterwards, "
    "`squeue -O jobid,qos` shows each job's queue."
)
_LATER = Step(
    text="Run install.sh again after giving anyone a QOS list of their own, or their GPU jobs may "
    "be refused."
)
_UNINSTALL = installation.UNINSTALL.replace(
    text=f"{installation.UNINSTALL.text} That includes slurm.conf, the QOS and those of waiting "
    "jobs. If the install took a restart of slurmctld, it makes one or tells you to. It also says "
    "if a QOS must stay for its running jobs."
)
_RESTARTS = (
    "A new PriorityType, SchedulerType or AccountingStorageEnforce takes a restart of slurmctld, "
    "which install.sh and uninstall.sh make where they can. check.sh says beforehand if one is due."
)
_BY_TOOL = (
    "For such a tool, queuetune.conf has the lines of slurm.conf, and create-qos.sh and "
    "remove-qos.sh deal with the QOS alone. install.sh needs none of the three."
)
_CAP_WARNING = (
    "A cap on a QOS switches off the GPU limits of accounts and users for its jobs, and a cap on "
    "a partition's QOS cancels it. AccountingStorageEnforce locks out users with no association."
)


def mapping_name(config: Config) -> str:
    return f"{config.slurm_mapping}, {'no ' if config.backfill == 'none' else ''}backfill"


def translate(plan: ExportPlan) -> Translation:
    config, caps = plan.config, slurm_caps(plan.config, plan.gpus)
    rule = _MAPPINGS[config.slurm_mapping or "priority"]
    untranslated = [
        f"Slurm does not lend by weight. Instead ({mapping_name(config)}), {rule}.",
        "Time limits are whole minutes, so each estimate is rounded up to one.",
        installation.HETEROGENEOUS,
    ]
    warnings = [*plan.accepted(_conflicts(plan.site, capped=bool(caps))), _WARNING, _RESTARTS]
    warnings.append(f"{installation.RECONFIGURE} {_BY_TOOL}")
    if config.slurm_mapping in (None, "priority") and len(set(config.shares)) > 1:
        warnings.append(
            "This is strict priority, whatever the weights are: a job waits for as long as "
            "heavier queues have work that does not fit."
        )
    if config.backfill != "none":
        warnings.append(
            "Slurm's backfill reserves whole nodes, tries 500 jobs a cycle and plans no further "
            f"than bf_window, here {pool.backfill_window(plan):,} minutes. The figures have none "
            "of these bounds, so wide jobs may wait longer."
        )
    if caps:
        untranslated += plan.rounding(caps, "Caps")
        warnings.append(_CAP_WARNING)
        warnings += [
            f"{name} is capped at {cap} of the GPUs, so a wider job that is routed there is "
            "refused when it is submitted."
            for name, cap, queue in zip(plan.names, caps, config.queues, strict=True)
            if cap < min(queue.max_gpus or plan.gpus, plan.gpus)
        ]
    limits = [f", at most {cap} GPUs" for cap in caps] if caps else [""] * len(plan.names)
    priorities = slurm_priorities(config)
    return Translation(
        files={
            **installation.installed(plan).files,
            "check.sh": installation.check_script(plan),
            "queuetune.conf": pool.conf_lines(plan),
            **_qos_scripts(plan),
        },
        how=[
            f"Each GPU job gets a QOS by {plan.demand('time limit')}, and {rule}.",
            *plan.shares(f"priority {a}{b}" for a, b in zip(priorities, limits, strict=True)),
        ],
        checked=CHECKED,
        untranslated=untranslated,
        warnings=warnings,
        coexistence=COEXISTENCE.format(gpus=plan.gpus),
        apply=[installation.CHECK, _INSTALL, installation.COPY, _LATER],
        undo=[_UNINSTALL],
    )


def _conflicts(site: Site, *, capped: bool) -> list[str]:
    """A site file lacks QOS lists and AllowQos. install.sh checks those on the live cluster."""
    members = [(user, name) for name, account in site.accounts.items() for user in account.users]
    defaults = {job_rules(site, user, name).qos for user, name in [("", ""), *members]}
    in_partitions = {name: site.qos[each.qos] for name, each in site.partitions.items() if each.qos}
    gpu_limits = [name for name, cap in site.limits.accounts.items() if cap.gpus is not None]
    gpu_limits += [u for u, name in members if site.accounts[name].users[u].gpus is not None]
    found = {
        "GPU jobs would lose what the default QOS {} sets.": [
            name for name in sorted(defaults) if site.qos.get(name, Qos()) != Qos()
        ],
        "The queues' priorities would swamp the weights of {}.": [
            name for name, weight in site.priority.weights.items() if weight and name != "qos"
        ],
        "The priorities of the QOS {} would be weighed anew, and would flatten the queues'.": [
            name for name, qos in site.qos.items() if qos.priority
        ],
        "The queues' caps would switch off the GPU limits of {}.": gpu_limits if capped else [],
        "The GPU cap of the partition {} would cancel the queues' caps.": [
            name for name, qos in in_partitions.items() if capped and qos.total.gpus is not None
        ],
        "Backfill would change in each of the partitions {}, which the figures take as one.": (
            list(site.partitions) if len(site.partitions) > 1 else []
        ),
    }
    conflicts = [text.format(a_few(names)) for text, names in found.items() if names]
    if conflicts and site.fitted:
        conflicts.insert(0, "These rules were fitted to the history; your real ones may differ.")
    if site.limits.user != Cap() or site.limits.users:
        conflicts.append("GPU jobs would lose the caps on users, if their default QOS sets those.")
    return conflicts


def _qos_scripts(plan: ExportPlan) -> dict[str, str]:
    """The QOS alone, for a site whose files a tool manages."""
    parts = {"create": ("check_pool", "change_qos"), "remove": ("change_qos",)}
    values = pool.qos_values(plan)
    return {
        f"{verb}-qos.sh": installation.shell_script(plan, *first, f"{verb}_qos", **values)
        for verb, first in parts.items()
    }
