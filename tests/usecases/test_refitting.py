"""A live cluster learns in a process of its own, while it goes on answering."""

from queuetune.scheduler.job import QuoteRequest
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.past_jobs import ended_jobs, in_batches
from queuetune.usecases.live.setup import ClusterRequest
from tests.support.histories import GPUS, LIMIT, USUAL_RUN, habits
from tests.support.waiting import wait_until


def test_a_history_is_learned_from_in_the_background(db):
    clusters = Clusters(db)
    clusters.set_up("main", ClusterRequest(gpus=GPUS))
    clusters.add_history("main", *in_batches(ended_jobs(habits(200))))

    def quote():
        return clusters.quote("main", QuoteRequest(gpus=1, user="ada", time_limit=LIMIT))

    assert (quote().p90_basis, quote().predicted_jct) == ("default", LIMIT)
    wait_until(lambda: quote().p90_basis == "learned", timeout=300, pause=0.5)
    assert USUAL_RUN["ada"] / 2 < quote().predicted_jct < 2 * USUAL_RUN["ada"]
