"""The Lua script that routes jobs on Slurm, and the scripts that put it in and take it out."""

import re
from collections.abc import Sequence

from queuetune.base.errors import InputError
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step

ANY_PARTITION = "*"
INSTALL = Step(
    text="As root on each controller: check the live settings, copy the script beside slurm.conf "
    "as queuetune.lua, and add one line to your job_submit.lua that runs it after your own rules.",
    command="sh install.sh",
)
ENABLE_LUA = Step(
    text="If JobSubmitPlugins in slurm.conf has no lua yet, add it and restart slurmctld."
)
DISABLE_LUA = Step(text="If you added lua to JobSubmitPlugins, take it out and restart slurmctld.")
UNINSTALL = Step(
    text="Put your job_submit.lua back as it was, and take any points off the jobs in the queue.",
    command="sh uninstall.sh",
)


def job_submit_files(plan: ExportPlan, weights: float = 0) -> dict[str, str]:
    """`weights` is the sum of the site's own, which an overlay's points are meant for."""
    options = plan.options
    points: Sequence[int | None] = plan.points if plan.overlay else [None] * len(plan.names)
    rows = []
    for name, queue, amount in zip(plan.names, plan.config.queues, points, strict=True):
        numbers = {"points": amount} | queue.model_dump(
            include={"max_size", "max_time", "max_gpus"}
        )
        fields = [
            f"{key} = {n!r}".removesuffix(".0") for key, n in numbers.items() if n is not None
        ]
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
    return {
        "job_submit.lua": lua,
        "install.sh": shell_script(
            plan,
            "install",
            sets_points=int(plan.overlay),
            weights=round(weights),
            fitted=int(bool(plan.site.fitted)),
        ),
        "uninstall.sh": shell_script(plan, "uninstall"),
    }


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
