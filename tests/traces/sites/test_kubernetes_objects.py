"""No object of a manifest that was written by hand is dropped in silence."""

import io

import pytest

from queuetune.base.errors import InputError
from queuetune.traces.sites.volcano import read_volcano

FIRST = "{kind: Queue, metadata: {name: a}, spec: {deserved: {nvidia.com/gpu: 4}}}"


def read(second):
    return read_volcano([io.BytesIO(f"---\n{FIRST}\n---\n{second}\n".encode())])


@pytest.mark.parametrize("kind", ["QUEUE", "queue", "Queue."])
def test_a_kind_is_known_however_it_is_typed(kind):
    site = read(f"{{kind: {kind}, metadata: {{name: b}}}}")
    assert [queue.name for queue in site.volcano.queues] == ["a", "b"]


def test_an_object_without_a_name_or_a_kind_is_named():
    with pytest.raises(InputError, match=r"A Queue has no metadata\.name"):
        read("{kind: Queue, spec: {weight: 2}}")
    site = read("{metadata: {name: b}, spec: {weight: 2}}")
    assert any("name no kind" in sentence for sentence in site.not_modelled)
