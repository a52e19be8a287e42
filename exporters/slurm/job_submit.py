"""The Lua script that routes jobs on Slurm."""

import math
import re
from collections.abc import Mapping

from queuetune.base.errors import InputError
from queuetune.exporters.options import queue_names
from queuetune.exporters.plan import ExportPlan
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import DEFAULT_QOS, job_rules
from queuetune.simulator.model.targets import slurm_caps

ANY_PARTITION = "*"


def lua_script(plan: ExportPlan, export_id: str) -> str:
    options, site, rows = plan.options, plan.site, []
    shares = {} if options.trial else licences(plan)
    caps = None if plan.overlay else slurm_caps(plan.config, plan.gpus)
    for index, (name, queue) in enumerate(zip(plan.names, plan.config.queues, strict=True)):
        numbers = {"points": plan.points[index]} if plan.overlay else {}
        numbers |= queue.model_dump(include={"max_size", "max_time", "max_gpus"}, exclude_none=True)
        numbers |= {"licences": shares[name]} if name in shares else {}
        numbers |= {"cap": caps[index]} if caps else {}
        fields = [f"{key} = {number!r}".removesuffix(".0") for key, number in numbers.items()]
        rows.append("  {" + ", ".join([f'name = "{name}"', *fields]) + "},")
    mapping = "site_factor" if plan.overlay else "qos"
    return plan.script(
        *(f"slurm/scripts/{part}.lua" for part in ("request", mapping, "status", "chain")),
        queues="\n".join(rows),
        id=export_id,
        mark=plan.mark,
        gres=gres_of(plan),
        trial=str(options.trial).lower(),
        partitions=_table(dict.fromkeys(options.partitions, "true")),
        nodes=_table(
            {
                name: f"{{count = {count}, gpus = {gpus}}}"
                for name, (count, gpus) in nodes_by_partition(plan).items()
            }
        ),
        exclusive=_table({name: "true" for name, x in site.partitions.items() if x.exclusive}),
        qos_limits=_limits(
            {name: (x.max_wall, "first = true" * x.over_partition) for name, x in site.qos.items()}
        ),
        account_limits=_limits(_members(site)),
        whole_nodes=str(options.whole_nodes).lower(),
    )


def licences(plan: ExportPlan) -> dict[str, int]:
    """The GPUs that each queue with a share may hold, by its name."""
    pairs = zip(plan.names, plan.config.most_gpus(plan.gpus), strict=True)
    return {name: int(most) for name, most in pairs if math.isfinite(most)}


def replaced_queues(plan: ExportPlan) -> dict[str, tuple[int, float]]:
    """The points and the most GPUs of each installed queue that the plan replaces, by its name."""
    if not (plan.site.installed and (old := plan.replaced)):
        return {}
    amounts = zip(old.queue_points(plan.site), old.most_gpus(plan.gpus), strict=True)
    return dict(zip(queue_names(old, plan.site.installed.prefix), amounts, strict=True))


def gres_of(plan: ExportPlan) -> str:
    gres = (plan.options.gpu_resource or "gpu").removeprefix("gres/")
    if not re.fullmatch(r"\w+", gres):
        raise InputError(
            f"{gres!r} is not the name of a Slurm GRES. Use one from GresTypes, such as gpu."
        )
    return gres


def nodes_by_partition(plan: ExportPlan) -> dict[str, tuple[int, int]]:
    """How many GPU nodes each partition has, and the GPUs on its largest."""
    nodes: dict[str, tuple[int, int]] = {}
    for group in plan.site.gpu_nodes:
        for name in group.partitions or (ANY_PARTITION,):
            count, gpus = nodes.get(name, (0, 0))
            nodes[name] = count + group.count, max(gpus, group.gpus)
    known = plan.options.partitions or ANY_PARTITION not in nodes
    if plan.options.whole_nodes and not (nodes and known):
        raise InputError(
            "--whole-nodes needs to know the GPU nodes. Give a --site that lists its nodes, and "
            "name their partitions there or with --partition."
        )
    return nodes


def _members(site: Site) -> dict[str, tuple[float | None, str]]:
    """The MaxWall and the default QOS of each user in each account."""
    return {
        f"{name}/{user}": (member.max_wall, f"qos = {_lua_text(qos)}" * (qos != DEFAULT_QOS))
        for name, account in site.accounts.items()
        for user, member in account.users.items()
        for qos in [job_rules(site, user, name).qos]
    }


def _limits(owners: Mapping[str, tuple[float | None, str]]) -> str:
    """From each one's MaxWall and one other field, in the form that `limits.awk` prints."""
    fields = {
        name.lower(): ", ".join(
            filter(None, [f"wall = {math.ceil(wall / 60)}" if wall else "", other])
        )
        for name, (wall, other) in owners.items()
    }
    return _table({name: f"{{{text}}}" for name, text in fields.items() if text})


def _table(entries: Mapping[str, object]) -> str:
    return ", ".join(f"[{_lua_text(name)}] = {value}" for name, value in entries.items())


def _lua_text(text: str) -> str:
    plain = re.sub(
        rb"[^-\w.*+/]", lambda byte: b"\\%03d" % byte[0][0], text.encode(errors="replace")
    )
    return f'"{plain.decode()}"'
