"""Gathers the sentences of a site's `not_modelled`."""

from collections import defaultdict

from queuetune.base.stopping import current_stop
from queuetune.base.words import listed
from queuetune.simulator.model.sites.bounds import MAX_SENTENCE, MAX_SENTENCES


class LeftOut:
    def __init__(self, most_names: int = 20) -> None:
        self._most_names = most_names
        self._names: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def note(self, sentence: str, *names: str) -> None:
        """`{}` in the sentence stands for the names that share it."""
        current_stop().check()
        self._names[sentence].update(dict.fromkeys(names))

    def sentences(self) -> list[str]:
        """No more, and none longer, than a site holds."""
        sentences = [
            text.replace("{}", listed(names, self._most_names), 1) if names else text
            for text, names in self._names.items()
        ]
        if len(sentences) > MAX_SENTENCES:
            more = len(sentences) - MAX_SENTENCES + 1
            sentences[MAX_SENTENCES - 1 :] = [f"{more:,} more settings are left out."]
        return [x if len(x) <= MAX_SENTENCE else f"{x[: MAX_SENTENCE - 1]}…" for x in sentences]
