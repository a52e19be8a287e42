"""Finds what Volcano would quietly ignore or get wrong in a volcano-scheduler.conf."""

from queuetune.base.yaml_documents import YamlError
from queuetune.exporters.result import Finding, VolcanoCheck
from queuetune.exporters.volcano.conf import Conf, unwrap
from queuetune.exporters.volcano.conflicts import check_conflicts
from queuetune.exporters.volcano.entries import check_entries


def check_volcano(text: str) -> VolcanoCheck:
    """Check the text of a volcano-scheduler.conf, or of the ConfigMap that holds one."""
    first_line = 0
    try:
        unwrapped = unwrap(text)
        first_line = unwrapped.first_line
        conf = Conf(unwrapped.text)
    except YamlError as error:
        found = [Finding(line=error.line, rule="syntax", message=str(error))]
    else:
        found = [*check_entries(conf), *check_conflicts(conf)]
    placed = [finding.replace(line=finding.line + first_line) for finding in dict.fromkeys(found)]
    placed.sort(key=lambda finding: finding.line)
    return VolcanoCheck(
        findings=tuple(finding for finding in placed if finding.level == "error"),
        notices=tuple(finding for finding in placed if finding.level == "notice"),
    )
