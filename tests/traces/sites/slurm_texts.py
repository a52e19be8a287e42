"""Small Slurm clusters, as text."""

from queuetune.traces.sites.slurm import parse_slurm

CONF = """\
ClusterName=heron
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits
NodeName=g[1-4] CPUs=32 RealMemory=131072 Gres=gpu:a100:4
PartitionName=gpu Nodes=g[1-4] Default=YES
"""


def site_with(*lines):
    """A later setting takes the place of CONF's. A partition's first line holds."""
    partitions = [line for line in lines if line.startswith("PartitionName=")]
    others = [line for line in lines if line not in partitions]
    return parse_slurm("\n".join([*partitions, CONF, *others]))


def left_out(site):
    return " ".join(site.not_modelled)


def fixed_widths(widths, *rows):
    """As sacctmgr prints a table without -P."""

    def line(cells):
        pairs = zip(cells, widths, strict=True)
        return "".join(f"{x if len(x) <= n else x[: n - 1] + '+':>{n}} " for x, n in pairs)

    header, *body = (row.split("|") for row in rows)
    return "\n".join(map(line, [header, ["-" * n for n in widths], *body])) + "\n"
