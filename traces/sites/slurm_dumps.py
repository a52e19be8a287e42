"""The output of scontrol, sacctmgr and sinfo, told apart by its shape."""

import re
import shlex
from dataclasses import dataclass, field

from queuetune.base.errors import InputError
from queuetune.base.stopping import current_stop
from queuetune.base.words import quoted
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.files.input_limits import MAX_TEXT
from queuetune.traces.sites.slurm_installed import ANSWER, ASK, Script, heard, take_script

_ASSOCIATION_FORMAT = (
    "Cluster,Account,ParentName,User,Partition,Share,Priority,GrpTRES,GrpJobs,MaxJobs,MaxTRES,"
    "MaxWall,QOS,DefaultQOS,GrpTRESMins,GrpTRESRunMins,MaxSubmit,GrpSubmit"
)
DUMP_COMMANDS = (
    ("scontrol", "show", "config"),
    ("scontrol", "-a", "-o", "show", "partition"),
    ("sinfo", "-a", "-N", "-o", "%N|%R|%T|%G"),
    ("sacctmgr", "-P", "show", "qos"),
    ("sacctmgr", "-P", "show", "assoc", f"format={_ASSOCIATION_FORMAT}"),
)
"""All only read. The last two fail where there is no accounting, which leaves a valid dump."""
_ASKING = f"{shlex.join(ASK)} 2>&1 | grep {ANSWER}"
DUMP = f"({_ASKING}; {'; '.join(map(shlex.join, DUMP_COMMANDS))}) > slurm.txt"

_SETTING = re.compile(r"([A-Za-z]\w*)\s+=(?:\s+(.*))?")
_PAIR = re.compile(r"(?:^|\s)([A-Za-z]+)=(\S*)")
_LAYOUTS_WITHOUT_HEADER = {
    4: "nodelist partition state gres",
    12: "account parentname user partition share grptres grpjobs maxjobs maxtres maxwall qos "
    "defqos",
    13: "name priority flags usagefactor preempt grptres grpjobs maxtres maxwall maxtrespu "
    "maxjobspu maxtrespa maxjobspa",
    18: _ASSOCIATION_FORMAT.lower().replace(",", " ").replace("defaultqos", "defqos"),
}
_HEADER_MARKS = (("nodelist", "gres"), ("name", "priority"), ("account", "user"))
_NAMES = {"account", "parentname", "user", "name", "defqos"}
_SAME_COLUMNS = {"parname": "parentname", "defaultqos": "defqos", "hostnames": "nodelist"}


@dataclass(frozen=True)
class DumpRow:
    """Cells by their names in lower case."""

    cells: dict[str, str]
    where: str
    """Such as `slurm.txt, line 12`."""

    def __getitem__(self, name: str) -> str:
        """Empty for a cell that is absent or unset."""
        text = self.cells.get(name.lower(), "")
        return "" if text in ("(null)", "N/A") else text

    def refuse(self, name: str, wanted: str) -> InputError:
        return InputError(
            f"{self.where}: {name} is {quoted(self[name])}, which is not {wanted}. "
            "Make the dump again, and do not edit it."
        )


@dataclass
class Dumps:
    settings: dict[str, DumpRow] = field(default_factory=dict)
    partitions: list[DumpRow] = field(default_factory=list)
    nodes: list[DumpRow] = field(default_factory=list)
    """One for each node and partition."""
    qos: list[DumpRow] = field(default_factory=list)
    associations: list[DumpRow] = field(default_factory=list)
    answer: Script | None = None
    """What our own Lua script said to sbatch."""
    script: Script | None = None
    """The same from its file, which may be an old copy."""

    def setting(self, name: str) -> DumpRow:
        return self.settings.get(name.lower(), DumpRow({}, ""))

    def add(self, text: str, name: str) -> None:
        """Take in any of the dumps, one after another."""
        header: list[str] = []
        record: DumpRow | None = None
        script, text = take_script(text)
        understood, stop, self.script = bool(script), current_stop(), script or self.script
        for number, written in enumerate(text.splitlines(), start=1):
            stop.check()
            line, where = written.strip(), f"{name}, line {number}"
            pairs = {key.lower(): value for key, value in reversed(_PAIR.findall(line))}
            if ANSWER in line and (answer := heard(line, self.answer)):
                self.answer = answer
            elif line.startswith(("PartitionName=", "NodeName=")):
                record = DumpRow(pairs, where)
                (self.partitions if line[0] == "P" else self.nodes).append(record)
            elif record and pairs and re.match(r"\w+=", line):
                # Without -o, scontrol spreads one record over many lines.
                record.cells.update(pairs)
            elif setting := _SETTING.fullmatch(line):
                key = setting[1].lower()
                self.settings.setdefault(key, DumpRow({key: setting[2] or ""}, where))
            elif "|" in line and not line.startswith(("#", "$", "(", "sinfo ")):
                record, header = None, self._add_row(line.split("|"), header, where)
            else:
                continue
            understood = True
        if not understood:
            raise InputError(f"{name} holds no output of scontrol, sacctmgr or sinfo. Run: {DUMP}")

    def _add_row(self, cells: list[str], header: list[str], where: str) -> list[str]:
        """Returns the header that holds from here on."""
        cells = [cell.strip() for cell in cells]
        names = [cell.lower().replace(" ", "") for cell in cells]
        names = [_SAME_COLUMNS.get(name, name) for name in names]
        if any(set(marks) <= set(names) for marks in _HEADER_MARKS):
            return names
        if len(cells) != len(header):
            # A table with a header may be followed by one without, but not by a row like its own.
            layout = _LAYOUTS_WITHOUT_HEADER.get(len(cells), "").split()
            if not layout or layout[0] in header[:1]:
                raise InputError(
                    f"{where}: a row of {len(cells)} cells has no header that fits it. "
                    f"Make the dump again with: {DUMP}"
                )
            header = layout
        row = DumpRow(dict(zip(header, cells, strict=True)), where)
        # As in a history and a site file, so that they match.
        for name in _NAMES & row.cells.keys():
            row.cells[name] = clean_text(row.cells[name][:MAX_TEXT])
        if "nodelist" in header:
            self.nodes.append(row)
        elif "name" in header:
            self.qos.append(row)
        elif "rawshares" not in header:
            self.associations.append(row)
        return header
