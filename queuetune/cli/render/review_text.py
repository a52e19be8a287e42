"""A review's first screen, in a terminal."""

import queuetune
from queuetune.cli.render.output import paragraph, say


def print_review(found: "queuetune.Review") -> None:
    say(f"\n{found.headline}")
    for finding in found.findings:
        say(f"\n{finding.question}")
        paragraph(finding.answer)
    if found.advice.remedy:
        # Unwrapped, so that its command can be copied.
        say(f"\nTo settle it: {found.advice.remedy}")
