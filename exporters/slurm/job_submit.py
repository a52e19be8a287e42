"""The Lua script that routes jobs on Slurm, and the scripts that put it in and take it out."""

import re

from queuetune.base.errors import InputError
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step, Translation

ANY_PARTITION = "*"
INSTALL = Step(
    text="As root on each controller: check the live settings, copy the script beside slurm.conf "
    "as queuetune.lua, and add one line to your job_submit.lua that runs it after your own rules.",
    command="sh install.sh",
)
_ENABLE_LUA = Step(
    text="If JobSubmitPlugins in slurm.conf has no lua yet, add it and restart slurmctld."
)
_DISABLE_LUA = Step(text="If you added lua to JobSubmitPlugins, take it out and restart slurmctld.")
UNINSTALL = Step(
    text="Put your job_submit.lua back as it was, and take any points off the jobs in the queue.",
    command="sh uninstall.sh",
)


def routing(plan: ExportPlan) -> Translation:
    """The script alone, with the steps to put it in and to take it out."""
    options, rows = plan.options, []
    for index, (name, queue) in enumerate(zip(plan.names, plan.config.queues, strict=True)):
        numbers = {"points": plan.points[index]} if plan.overlay else {}
        numbers |= queue.model_dump(include={"max_size", "max_time", "max_gpus"}, exclude_none=True)
        fields = [f"{key} = {number!r}".removesuffix(".0") for key, number in numbers.items()]
        rows.append("  {" + ", ".join([f'name = "{name}"', *fields]) + "},")
    mapping = "site_factor" if plan.overlay else "qos"
    lua = plan.script(
        *(f"slurm/scripts/{part}.lua" for part in ("request", mapping, "chain")),
        queues="\n".join(rows),
        gres=gres_of(plan),
        trial=str(options.trial).lower(),
        partitions=", ".join(f"[{_lua_text(name)}] = true" for name in options.partitions),
        nodes=", ".join(
            f"[{_lua_text(name)}] = {{count = {count}, gpus = {gpus}}}"
            for name, (count, gpus) in nodes_by_partition(plan).items()
        ),
        whole_nodes=str(options.whole_nodes).lower(),
    )
    # An overlay's points are meant for weights that add up to the site's own.
    weights = round(sum(plan.site.priority.weights.values())) if plan.overlay else 0
    files = {
        "job_submit.lua": lua,
        "install.sh": shell_script(
            plan,
            "install",
            sets_points=int(plan.overlay),
            weights=weights,
            fitted=int(bool(plan.site.fitted)),
        ),
        "uninstall.sh": shell_script(plan, "uninstall"),
    }
    return Translation(files=files, apply=[INSTALL, _ENABLE_LUA], undo=[_DISABLE_LUA, UNINSTALL])


def shell_script(plan: ExportPlan, *parts: str, **values: object) -> str:
    paths = [f"slurm/scripts/{part}.sh" for part in ("settings", *parts)]
    return plan.script("checks.sh", *paths, partitions=" ".join(plan.options.partitions), **values)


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
    for group in plan.site.nodes:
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


def _lua_text(text: str) -> str:
    plain = re.sub(
        rb"[^-\w.*+]", lambda byte: b"\\%03d" % byte[0][0], text.encode(errors="replace")
    )
    return f'"{plain.decode()}"'
