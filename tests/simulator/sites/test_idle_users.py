import numpy as np

from queuetune import Settings, Site
from queuetune.simulator.simulator import Simulator
from tests.simulator.plain.slurm_site import SlurmSite, site_jobs
from tests.simulator.sites.slurm_cases import Dice, random_site_case


def with_idle_users(site, dice):
    """Their names sort before, between and after those of the users and accounts with jobs."""

    def users():
        names = (letter + digit for letter in "abcz" for digit in "12")
        return {name: {"shares": dice.shares()} for name in names if dice.pick(True, False)}

    accounts = site.model_dump()["accounts"]
    for name in ("a1", "a2", "m1", "m2", "z1", "z2"):
        accounts[name] = {"parent": dice.pick("root", *accounts), "shares": dice.shares()}
    for account in (accounts.setdefault("root", {}), *accounts.values()):
        account["users"] = account.get("users", {}) | users()
    return site.replace(accounts=accounts, priority=site.priority.replace(fair_share=1009))


def test_users_without_jobs_count_in_ranks_as_in_the_plain_simulator():
    for seed in range(100):
        workload, settings, _ = random_site_case(seed)
        settings = settings.replace(site=with_idle_users(settings.site, Dice(seed)))
        simulator = Simulator(workload, settings)
        plain = SlurmSite(settings.site, site_jobs(simulator.workload, settings), "today")
        plain.run(False)
        starts = [float(job.start) for job in plain.jobs]
        np.testing.assert_allclose(simulator.run("today", False).start, starts, err_msg=str(seed))


def test_more_of_them_cost_a_run_nothing():
    def effort(count):
        accounts = {f"x{n}": {"users": {f"y{n}": {}}} for n in range(count)}
        site = Site(gpus=6, priority={"fair_share": 1, "period": 1}, accounts=accounts)
        settings = Settings(site=site, predict_on="exact", too_wide="drop")
        return Simulator(random_site_case(0)[0], settings).run("today", False).effort

    assert effort(3000) < 2 * effort(1)
