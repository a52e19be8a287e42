import math

import numpy as np
import pytest
from scipy.stats import spearmanr

from queuetune import Settings, Site, Workload
from queuetune.simulator.analysis.trust import rank_correlation
from queuetune.simulator.experiments.checking import check_trust

# Under any policy, these wait 0, 3000 and 6000 seconds for the one GPU.
SUBMITS = np.array([0, 1, 2])
WAITS = np.array([0, 3000, 6000])
ONE_GPU = Settings(gpus=1)


def trust(waits, settings=ONE_GPU):
    starts = SUBMITS + np.array(waits)
    jobs = Workload.from_columns(SUBMITS, [1] * 3, duration=[3001] * 3, recorded_start=starts)
    return check_trust(jobs, settings)


def test_the_figures_follow_their_definitions():
    found = trust([600, 6600, 3000])
    assert found.log_error == pytest.approx((2 * math.log(2) + math.log(6600 / 3600)) / 3)
    assert (found.mean_ratio, found.rank_correlation) == pytest.approx((9000 / 10_200, 0.5))
    assert (found.policy, found.jobs) == ("easy", 3)


@pytest.mark.parametrize(
    ("waits", "verdict"),
    [
        (WAITS * 1.2, "good"),
        (WAITS * 1.3, "fair"),
        (WAITS * 2.1, "poor"),
        (WAITS * 0.45, "poor"),
        (WAITS[::-1], "poor"),
        ([0, 0, 0], "poor"),
        ([np.nan] * 3, "unknown"),
    ],
)
def test_verdicts(waits, verdict):
    found = trust(waits)
    assert found.verdict == verdict
    assert found.summary.startswith(f"Trust: {verdict}.")


def test_jobs_that_a_fit_saw_or_that_have_no_start_do_not_count():
    fitted = Settings(site=Site(gpus=1, fitted={"until": 1}))
    for found in (trust([99_999, 3000, 6000], fitted), trust([np.nan, 3000, 6000])):
        assert (found.jobs, found.log_error, found.in_sample) == (2, 0, False)


def test_tied_waits_share_their_rank():
    ours, theirs = np.random.default_rng(0).integers(0, 5, (2, 50)).astype(float)
    assert rank_correlation(ours, theirs) == pytest.approx(spearmanr(ours, theirs).statistic)
