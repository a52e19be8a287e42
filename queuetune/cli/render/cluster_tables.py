"""Clusters, quotes and jobs, for a person to read."""

from collections.abc import Sequence
from datetime import datetime

from queuetune.base.amounts import format_memory
from queuetune.base.words import format_number
from queuetune.cli.render.output import notify, print_table, say
from queuetune.scheduler.views import (
    Accuracy,
    Basis,
    ClusterView,
    Eta,
    JobEta,
    JobView,
    QueueView,
    Quote,
)
from queuetune.simulator.analysis.accuracy import width_words
from queuetune.simulator.wording import format_duration, format_metric, format_percent

_LAST_DATE = 32_503_680_000  # The year 3000.
_AMOUNTS = (("CPUs", "cpus", format_number), ("Memory", "memory", format_memory))
_BASES = {
    "learned": "The 90% time is learned from this cluster's jobs.",
    "default": "The 90% time is a cautious guess, until more jobs like this one have run.",
}


def print_cluster(cluster: ClusterView) -> None:
    origin = f", configured from point {cluster.point}" if cluster.point else ""
    kind = "runs its jobs on Ray" if cluster.backend == "ray" else "is advisory"
    if cluster.watched:
        kind = f"mirrors a queue ({cluster.watched})"
    if cluster.freshness and cluster.freshness.notice:
        notify(cluster.freshness.notice)
    say(f"Cluster {cluster.name} {kind}: {cluster.gpus:,} GPUs, {cluster.mode} mode{origin}.")
    if cluster.private:
        say("It is private: users see only their own jobs.")
    say("".join(f"{sentence}\n" for sentence in cluster.limits))
    print_table(
        ("Queue", "Takes", _gets(cluster.queues[0])[0], "GPUs", "Running", "Waiting"),
        (
            (
                queue.name,
                queue.description,
                _gets(queue)[1],
                format_number(queue.allocation),
                f"{queue.running:,}",
                f"{queue.waiting:,}",
            )
            for queue in cluster.queues
        ),
        text_columns=2,
    )


def _gets(queue: QueueView) -> tuple[str, str]:
    """What its weight stands for, and how much of that it has."""
    if queue.points is not None:
        return "Priority points", f"{queue.points:,}"
    if queue.place is not None:
        return "Place in line", str(queue.place)
    return "Share", format_percent(queue.share)


def print_accuracy(accuracy: Accuracy) -> None:
    say(f"\n{accuracy.message}")
    if accuracy.starts:
        say(accuracy.starts.message)
    if accuracy.by_predicted_wait:
        say()
        print_table(
            ("Predicted wait", "Jobs", "Kept their 90% time", "90% time / real"),
            (
                (x.label, f"{x.jobs:,}", f"{x.p90_coverage:.0%}", f"{x.p90_width:,.1f}×")
                for x in accuracy.by_predicted_wait
            ),
            text_columns=1,
        )


def print_clusters(clusters: Sequence[ClusterView]) -> None:
    print_table(
        ("Cluster", "Backend", "Mode", "GPUs", "In use", "Queues", "Running", "Waiting"),
        (
            (
                cluster.name,
                cluster.watched or cluster.backend,
                cluster.mode,
                *map(format_number, (cluster.gpus, cluster.gpus_in_use, len(cluster.queues))),
                *map(format_number, (cluster.running, cluster.waiting)),
            )
            for cluster in clusters
        ),
        text_columns=3,
    )


def print_quote(quote: Quote, width: float | None) -> None:
    now = quote.predicted_finish - quote.predicted_jct
    limits = any(one.time_limit for one in quote.alternatives)
    amounts = [x for x in _AMOUNTS if getattr(quote, x[1])] if quote.alternatives else []
    print_table(
        (
            "GPUs",
            *(title for title, *_ in amounts),
            *["Limit"] * limits,
            "Queue",
            "Starts in",
            "Finishes in",
            "90% within",
            "Finishes at",
        ),
        (
            (
                f"{one.gpus:g}",
                *(words(getattr(one, name)) for _, name, words in amounts),
                *[format_duration(one.time_limit) if one.time_limit else "–"] * limits,
                one.queue,
                _span(one.predicted_start - now),
                format_duration(one.predicted_jct),
                format_duration(one.p90_jct),
                _moment(one.predicted_finish),
            )
            for one in (quote, *quote.alternatives)
        ),
        text_columns=2 + limits + len(amounts),
    )
    say()
    if quote.waiting_for:
        say(quote.waiting_for.message)
    if quote.preemptible:
        say(quote.preemptible.message)
    _explain_p90(quote.p90_basis, width)


def print_jobs(jobs: Sequence[JobView]) -> None:
    print_table(
        ("Job", "Name", "Queue", "State", "GPUs", "Promised", "Finish", "90% by", "Note"),
        (
            (
                str(job.id),
                f"{job.name} ({job.spec.key})".strip() if job.spec.key else job.name,
                job.queue,
                job.state,
                _gpus(job),
                _moment(job.promised_finish),
                _moment(job.ended or job.predicted_finish),
                _moment(job.p90_finish),
                f"{_note(job)} {_caveat(job)}".strip(),
            )
            for job in jobs
        ),
        text_columns=9,
    )


def print_job(job: JobView) -> None:
    name = f" ({job.name})" if job.name else ""
    say(f"Job {job.id}{name}, queue {job.queue}: {job.state}. {_note(job)}".rstrip())
    times = [
        ("Started", job.started),
        ("Predicted start", job.predicted_start),
        ("Ended", job.ended),
        ("Predicted finish", job.predicted_finish),
        ("90% by", job.p90_finish),
    ]
    if _moment(job.promised_finish) != _moment(job.predicted_finish):
        times.append(("First promised", job.promised_finish))
    for label, time in times:
        if time is not None:
            say(f"  {label:<17}{_moment(time)}")
    if job.attempts > 1 or job.preemptions or job.handbacks:
        counts = f"preempted {job.preemptions}, handed back {job.handbacks}"
        say(f"  {'Attempts':<17}{job.attempts} ({counts})")
    if job.preemptible:
        say(job.preemptible.message)


def print_eta(eta: Eta) -> None:
    if eta.total == 1:
        _print_one_eta(eta.jobs[0], eta)
        return
    print_table(
        ("Job", "User", "State", "GPUs", "Starts", "90% by", "Finishes", "90% by", "Why"),
        (
            (
                *(job.id, job.user, job.state, f"{job.gpus:g}"),
                *map(_moment, (job.predicted_start or job.started, job.p90_start)),
                *map(_moment, (job.predicted_finish or job.ended, job.p90_finish)),
                f"{job.why or ''} {_caveat(job)}".strip(),
            )
            for job in eta.jobs
        ),
        text_columns=9,
    )
    if eta.p90_width is not None:
        say(f"\n{width_words(eta.p90_width)}")
    if more := eta.total - len(eta.jobs):
        say(f"\n{more:,} more. See them with a higher --limit.")


def _print_one_eta(job: JobEta, eta: Eta) -> None:
    name = f" ({job.name})" if job.name else ""
    say(f"Job {job.id}{name}: {job.state}. {job.why or ''}".rstrip())
    slurm = eta.freshness and eta.freshness.scheduler == "slurm"
    for label, time in (
        ("Started", job.started),
        ("Ended", job.ended),
        ("Likely start", job.predicted_start),
        ("  90% by", job.p90_start),
        ("squeue --start" if slurm else "Its scheduler", job.scheduler_start),
        ("Likely finish", job.predicted_finish),
        ("  90% by", job.p90_finish),
    ):
        if time is not None:
            ahead = round(time - eta.now)
            say(f"  {label:<17}{_moment(time)}{f'  in {format_duration(ahead)}' * (ahead > 0)}")
    if job.preemptible:
        say(job.preemptible.message)
    if job.p90_basis:
        _explain_p90(job.p90_basis, eta.p90_width)


def _explain_p90(basis: Basis, width: float | None) -> None:
    say(_BASES[basis] + ("" if width is None else f" {width_words(width)}"))


def _gpus(job: JobView) -> str:
    return f"{job.held:.3g} of {job.gpus:g}" if 0 < job.held < job.gpus else f"{job.gpus:g}"


def _note(job: JobView) -> str:
    if job.state == "running":
        return f"About {job.progress:.0%} done."
    if job.prederr is not None:
        return f"The promise was off by {format_metric('prederr', job.prederr)}."
    return job.waiting_for.message if job.waiting_for else job.reason or ""


def _caveat(job: JobView | JobEta) -> str:
    if not job.preemptible:
        return ""
    return "Preemptible: it may not finish." if job.preemptible.mode == "cancel" else "Preemptible."


def _span(seconds: float) -> str:
    return format_duration(seconds) if seconds > 0.01 else "now"


def _moment(time: float | None) -> str:
    """In the local zone."""
    if time is None:
        return "–"
    if time > _LAST_DATE:
        return "never"
    moment = datetime.fromtimestamp(time)
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().date() else f"{moment:%F %R}"
