"""`watch kueue` on a real API server, with the shipped RBAC. The test plays Kueue's part."""

import csv
import json
import logging
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from kubernetes import client, config, watch

from queuetune.base.errors import InputError
from queuetune.storage.database import Database
from queuetune.storage.studies import count_studies
from queuetune.traces.queues.kueue_workloads import GROUP, KueueQueue
from queuetune.traces.queues.queue_state import SchedulerDownError
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.watching import Watcher
from tests.support.daemons import missing_programs
from tests.support.kubernetes import PROGRAMS, kubernetes
from tests.support.server import EXAMPLES
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs kube-apiserver and etcd"),
]

VERSION = "v1beta2"
KINDS = {
    "Workload": ("workloads", "Namespaced"),
    "LocalQueue": ("localqueues", "Namespaced"),
    "ClusterQueue": ("clusterqueues", "Cluster"),
    "Cohort": ("cohorts", "Cluster"),
    "ResourceFlavor": ("resourceflavors", "Cluster"),
    "WorkloadPriorityClass": ("workloadpriorityclasses", "Cluster"),
}


def definition(kind):
    """With no schema and no status subresource, so that recorded objects are stored whole."""
    plural, scope = KINDS[kind]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": VERSION, "served": True, "storage": True, "schema": schema}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": scope, "names": names, "versions": [version]},
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kueue")
    with kubernetes(folder) as api:
        for kind in KINDS:
            api.kubectl("apply", "-f", "-", text=json.dumps(definition(kind)))
        api.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
        for namespace in ("queuetune", "vision", "speech", "robots"):
            api.kubectl("create", "namespace", namespace)
        api.kubectl("apply", "-f", EXAMPLES / "watch-kueue.yaml")
        api.kubectl("apply", "-f", EXAMPLES / "review-kueue.yaml")
        api.kubectl("create", "serviceaccount", "nobody", "-n", "queuetune")
        for account in ("queuetune-watch", "queuetune-review", "nobody"):
            settings = json.loads((folder / "kubeconfig").read_text())
            token = api.kubectl("create", "token", account, "-n", "queuetune").strip()
            settings["users"][0]["user"] = {"token": token}
            (folder / account).write_text(json.dumps(settings))
        yield api, folder


class Stage:
    """Kueue's objects as one recording has them, and a watcher of them."""

    def __init__(self, server, recording, database):
        self.api, folder = server
        self.recording = recording
        self.objects = client.CustomObjectsApi(
            config.new_client_from_config(str(folder / "kubeconfig"))
        )
        self.api.kubectl(
            "delete",
            ",".join(plural for plural, _ in KINDS.values()),
            "--all",
            "-A",
            "--wait=false",
        )
        others = [bare(item) for item in self.dump("end") if item["kind"] != "Workload"]
        self.api.kubectl(
            "create",
            "-f",
            "-",
            text=json.dumps({"apiVersion": "v1", "kind": "List", "items": others}),
        )
        self._namespaces = {
            name: one["metadata"]["namespace"] for name, one in self.workloads("end").items()
        }
        self.clusters, self.source = Clusters(database), KueueQueue()
        self.watcher = Watcher(self.clusters, "main", self.source, interval=1)

    def dump(self, moment):
        return json.loads((self.recording / f"dump-{moment}.json").read_text())["items"]

    def workloads(self, moment):
        return {
            one["metadata"]["name"]: one for one in self.dump(moment) if one["kind"] == "Workload"
        }

    def create(self, workload):
        self.objects.create_namespaced_custom_object(
            *self._place(workload["metadata"]["name"]), bare(workload)
        )

    def set(self, name, **parts):
        place = (*self._place(name), name)
        self.objects.replace_namespaced_custom_object(
            *place, self.objects.get_namespaced_custom_object(*place) | parts
        )

    def delete(self, name):
        self.objects.delete_namespaced_custom_object(*self._place(name), name)

    def _place(self, name):
        return GROUP, VERSION, self._namespaces[name], "workloads"

    def reaches(self, states):
        def in_step():
            self.source.wait(1)
            self.watcher.poll()
            return {name: job.state for name, job in self.jobs().items()} == states

        try:
            wait_until(in_step, timeout=30)
        finally:
            assert {name: job.state for name, job in self.jobs().items()} == states

    def jobs(self):
        jobs = self.clusters.jobs("main", limit=1000).items
        return {job.spec.key.partition("/")[2]: job for job in jobs}


@pytest.fixture
def stage(server, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(server[1] / "queuetune-watch"))
    with Database(tmp_path / "queuetune.db") as database:
        yield lambda name: Stage(server, shared / "data/kueue" / name, database)


def bare(item):
    metadata = {
        key: item["metadata"][key] for key in ("name", "namespace") if key in item["metadata"]
    }
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}


def stamp():
    return f"{datetime.now(UTC):%FT%TZ}"


def conditions(at, **kinds):
    """Each kind is given as its status and its reason."""
    return [
        {
            "type": kind,
            "status": str(status),
            "reason": reason,
            "message": "",
            "lastTransitionTime": at,
        }
        for kind, (status, reason) in kinds.items()
    ]


def as_of(status, at):
    return status | {
        "conditions": [one | {"lastTransitionTime": at} for one in status.get("conditions", ())]
    }


def state_of(workload):
    true = {
        one["type"]
        for one in workload.get("status", {}).get("conditions", ())
        if one["status"] == "True"
    }
    return "finished" if "Finished" in true else "running" if "Admitted" in true else "waiting"


def test_a_recorded_run_is_followed_through_its_evictions_and_kept_once_deleted(stage):
    stage = stage("all-reclaim")
    recorded, states, statuses = stage.workloads("end"), {}, {}
    stage.watcher.poll()
    assert stage.clusters.get("main").gpus == 16
    with (stage.recording / "events.csv").open() as file:
        events = [
            (row["event"], row["job_id"]) for row in csv.DictReader(file) if row["event"] != "dump"
        ]
    evicted, finishes = [], {}
    for number, (event, name) in enumerate(events):
        status, now = statuses.setdefault(name, {}), stamp()
        if event == "submit":
            stage.create(recorded[name])
        elif event == "admit":
            status["admission"] = recorded[name]["status"]["admission"]
            status["conditions"] = conditions(
                now, QuotaReserved=(True, "QuotaReserved"), Admitted=(True, "Admitted")
            )
        elif event == "evict":
            status["conditions"] += conditions(now, Evicted=(True, "Preempted"))
            evicted.append(name)
        elif event == "release":
            del status["admission"]
            status["accumulatedPastExecutionTimeSeconds"] = 30
            status["conditions"] = conditions(
                now,
                QuotaReserved=(False, "Pending"),
                Admitted=(False, "NoReservation"),
                Evicted=(True, "Preempted"),
                Requeued=(True, "Preempted"),
            )
        else:
            status["conditions"] += conditions(now, Finished=(True, "Succeeded"))
            finishes[name] = datetime.fromisoformat(now).timestamp()
        stage.set(name, status=status)
        states[name] = state_of({"status": status})
        if event == "finish":
            stage.delete(name)
        if (event in ("evict", "release") and len(evicted) <= 2) or number % 60 == 59:
            stage.reaches(states)
            assert all(job.predicted_finish for job in stage.clusters.eta("main").jobs)
    stage.reaches(dict.fromkeys(recorded, "finished"))

    jobs = stage.jobs()
    assert stage.api.kubectl("get", "workloads", "-A", "-o", "name") == ""
    assert {name: job.ended for name, job in jobs.items()} == finishes
    assert all(jobs[name].preemptions for name in evicted[:2])
    workload = stage.clusters.experience("main")[0]
    durations = dict(zip(workload.job_id, workload.duration, strict=True))
    assert all(durations[f"default/{name}"] >= 30 for name in evicted)
    assert stage.clusters.history("main").count("default/j") == len(recorded) == 56


def test_teams_are_followed_through_an_expired_watch_and_a_restart(stage, caplog, cli):
    stage = stage("teams")
    middle, end = stage.workloads("mid"), stage.workloads("end")
    for workload in middle.values():
        stage.create(workload)
    now = stamp()
    for name, workload in middle.items():
        stage.set(name, status=as_of(workload["status"], now))
    states = {name: state_of(workload) for name, workload in middle.items()}
    assert cli("watch", "kueue", "--cluster", "main", "--once", "--json").json["added"] == 41
    stage.reaches(states)
    waiting = [name for name, state in states.items() if state == "waiting"]
    etas = [cli("eta", name, "--cluster", "main", "--json").json for name in waiting]
    answers = [eta["jobs"][0] for eta in etas]
    assert all(0 <= eta["jobs"][0]["predicted_start"] - eta["now"] < 1e7 for eta in etas)
    assert any("insufficient unused quota for nvidia.com/gpu" in job["why"] for job in answers)
    assert {job.spec.account for job in stage.jobs().values()} == {"vision", "speech", "robots"}

    paused, deleted, lost, finished = waiting[:4]
    stage.set(paused, spec=middle[paused]["spec"] | {"active": False})
    stage.delete(deleted)
    states |= {paused: "blocked", deleted: "cancelled"}
    stage.reaches(states)
    assert stage.jobs()[deleted].reason == "It was deleted."

    stage.delete(lost)
    stage.set(finished, status=as_of(end[finished]["status"], stamp()))
    # A changed definition makes the server drop its record of these changes.
    changed = definition("Workload")
    changed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Changed."
    stage.api.kubectl("apply", "-f", "-", text=json.dumps(changed))
    wait_until(lambda: "Changed." in stage.api.attempt("explain", "workloads").stdout)
    # Until its new cache is ready, the server refuses every watch in another way.
    probe = f"/apis/{GROUP}/{VERSION}/workloads?watch=1&resourceVersion=1&timeoutSeconds=1"
    wait_until(lambda: '"code":410' in stage.api.attempt("get", "--raw", probe).stdout)
    with caplog.at_level(logging.INFO, "queuetune"):
        logging.getLogger().addHandler(caplog.handler)
        stage.reaches(states | {lost: "cancelled", finished: "finished"})
    assert "The watch has expired" in caplog.text


def test_the_role_only_reads_and_its_absence_is_explained(server, monkeypatch):
    api, folder = server
    account = "--as=system:serviceaccount:queuetune:queuetune-watch"
    for request in ("get secrets", "list pods", "update workloads", "delete clusterqueues"):
        assert api.attempt("auth", "can-i", *request.split(), account).stdout.strip() == "no"
    monkeypatch.setenv("KUBECONFIG", str(folder / "nobody"))
    with pytest.raises(InputError, match=r"does not let this account list .* ClusterRole"):
        KueueQueue().read(0)


def test_the_cron_job_lists_each_day_and_reviews_once_a_month(stage, server, tmp_path):
    scene, (api, folder) = stage("teams"), server
    for workload in scene.workloads("end").values():
        scene.create(workload)
        scene.set(workload["metadata"]["name"], status=workload["status"])
    api.kubectl("create", "namespace", "kueue-system")
    api.kubectl("create", "configmap", "kueue-manager-config", "-n", "kueue-system")
    job = json.loads(api.kubectl("get", "cronjob", "queuetune-review", "-nqueuetune", "-ojson"))
    pod = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    env = os.environ | {"KUBECONFIG": str(folder / "queuetune-review"), "HOME": str(tmp_path)}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    for _ in range(2):
        for container in (*pod["initContainers"], *pod["containers"]):
            # As the kubelet unescapes it, and with a budget that does not go by the clock.
            *shell, script = container["command"]
            script = script.replace("$$", "$").replace("--workers 2", "--evaluations 4")
            subprocess.run([*shell, script], cwd=tmp_path, env=env, check=True)
    (page,) = tmp_path.glob("review-*.html")
    assert "Why do people wait?" in page.read_text()
    with Database() as db:
        assert count_studies(db)["done"] == 1


def test_a_bad_or_hopeless_workload_stops_and_delays_no_other(stage):
    stage = stage("teams")
    bad, hopeless, plain = list(stage.workloads("end").values())[:3]
    names = [each["metadata"]["name"] for each in (bad, hopeless, plain)]
    bad["spec"]["podSets"][0]["count"] = "many"
    for workload in (bad, hopeless, plain):
        stage.create(workload)
    (unfit,) = conditions(stamp(), QuotaReserved=(False, "Pending"))
    cause = "resource rdma/hca unavailable in ClusterQueue"
    unfit["message"] = f"couldn't assign flavors to pod set main: {cause}"
    stage.set(names[1], status={"conditions": [unfit]})
    stage.watcher.poll()
    stage.reaches({names[1]: "blocked", names[2]: "waiting"})
    (skip,) = stage.watcher.poll().skipped
    assert skip.id.endswith(names[0])
    assert "count must be a number" in skip.reason
    eta = stage.clusters.eta("main")
    held, waiting = sorted(eta.jobs, key=lambda job: job.predicted_start is not None)
    assert (held.predicted_start, cause in held.why) == (None, True)
    assert waiting.predicted_start - eta.now < 60


def test_new_queues_and_quotas_are_read_without_a_restart(stage):
    stage = stage("teams")
    workload = next(iter(stage.workloads("end").values()))
    workload["spec"]["queueName"] = "later"
    stage.create(workload)
    stage.watcher.poll()
    assert [job.account for job in stage.source.read(0).jobs] == ["later"]
    local = {"apiVersion": f"{GROUP}/{VERSION}", "kind": "LocalQueue"}
    local["metadata"] = {"name": "later", "namespace": workload["metadata"]["namespace"]}
    stage.api.kubectl(
        "create", "-f", "-", text=json.dumps(local | {"spec": {"clusterQueue": "speech"}})
    )
    before = stage.source.site().total_gpus
    queue = json.loads(stage.api.kubectl("get", "clusterqueue", "speech", "-o", "json"))
    quotas = (x for g in queue["spec"]["resourceGroups"] for x in g["flavors"][0]["resources"])
    quota = next(each for each in quotas if each["name"] == "nvidia.com/gpu")
    quota["nominalQuota"] = int(quota["nominalQuota"]) + 5
    stage.api.kubectl("replace", "-f", "-", text=json.dumps(queue))
    assert stage.source.site().total_gpus == before + 5
    assert [job.account for job in stage.source.read(0).jobs] == ["speech"]


def test_rotated_credentials_are_taken_up_and_expired_ones_are_named(server, tmp_path, monkeypatch):
    valid = (server[1] / "queuetune-watch").read_text()
    settings = json.loads(valid)
    settings["users"][0]["user"] = {"token": "expired"}
    (tmp_path / "config").write_text(json.dumps(settings))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    source = KueueQueue()
    with pytest.raises(SchedulerDownError, match=r"credentials .* have expired"):
        source.read(0)
    (tmp_path / "config").write_text(valid)
    assert source.read(0).problem is None


def test_a_broken_watch_goes_on_where_it_was_and_loses_no_deleted_workload(stage, monkeypatch):
    stage = stage("teams")
    name, workload = next(iter(stage.workloads("end").items()))
    stage.create(workload)
    stage.watcher.poll()

    def unavailable(*_, **__):
        raise client.ApiException(503)

    with monkeypatch.context() as outage:
        outage.setattr(watch.Watch, "stream", unavailable)
        stage.set(name, status=as_of(workload["status"], stamp()))
        stage.delete(name)
        stage.source.wait(0)
        with pytest.raises(SchedulerDownError, match="503"):
            stage.watcher.poll()
    stage.reaches({name: "finished"})
    assert stage.jobs()[name].started
