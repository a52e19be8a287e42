"""Short texts that stand for a great deal of work, and the dumps of a large real site."""

from tests.support.server import EXAMPLES

HEAD = "version: 1\ngpus: 8\n"
_USERS = ", ".join(f"u{n}: {{}}" for n in range(1000))

COSTLY_YAML = {
    "one map merged again and again": (
        f"accounts:\n  a: {{users: &x {{{_USERS}}}}}\n"
        + "".join(f"  {n}: {{<<: *x}}\n" for n in range(2500)),
        "aliases",
    ),
    "one merge of 4,000 maps": (f"a: &x {{{_USERS}}}\nb: {{<<: [{'*x, ' * 4000}]}}", "aliases"),
    "merges of merges": (
        "a0: &a0 {k: 1}\n"
        + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
        "aliases",
    ),
    "a long text, aliased": (f"a: &x {'n' * 9000}\nb: [{'*x,' * 12_000}]", "aliases"),
    "nesting through aliases": (
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300)),
        "nested too deeply",
    ),
    "a number in base 60": ("a: 1" + ":59" * 15_000, "a number has more than 1,000"),
    "a tagged number": (f"a: !!int '1{':59' * 15_000}'", "a number has more than 1,000"),
    "a number in base 16": ("a: 0x" + "f" * 45_000, "a number has more than 1,000"),
}
"""Each is short enough for any reader, and comes with what its refusal says."""


def chain_of_accounts(depth):
    return {f"a{n}": {"parent": f"a{n - 1}" if n else "root"} for n in range(depth)}


def slurm_dump(users):
    """The example's cluster, with this many more users who each have settings of their own."""
    rows = [f"example|project-{n}|root|||1|gres/gpu=16||||normal|" for n in range(users // 6 + 1)]
    rows += [
        f"example|project-{n // 6}||firstname.lastname{n:06}@example.org||{n % 7 + 2}|"
        "gres/gpu=8||20|gres/gpu=8|normal|normal"
        for n in range(users)
    ]
    return (EXAMPLES / "slurm.txt").read_text() + "\n".join(rows) + "\n"
