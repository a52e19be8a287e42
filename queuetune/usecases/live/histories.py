"""The jobs that a live cluster has run, as a trace or for a new search."""

import io

from queuetune.base.errors import ConflictError
from queuetune.base.words import counted
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.experience import as_workload
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.workloads import add_workload
from queuetune.traces import write_trace
from queuetune.usecases.live.service import ClusterService
from queuetune.usecases.searching.studies import Study, create_study

MIN_JOBS_TO_RETUNE = 20
MAX_JOBS_TO_RETUNE = 100_000


class Histories(ClusterService):
    def retune(self, name: str, options: SearchOptions | None = None) -> Study:
        """Store the finished jobs as a workload, and queue a study of it."""
        workload, settings, config = self.experience(name)
        workload_id = add_workload(self._db, workload, name, reuse=True).id
        return create_study(self._db, workload_id, settings, options, warm_start=[config])

    def history(self, name: str) -> str:
        """The jobs that have run, as the text of a trace."""
        text = io.StringIO()
        write_trace(self.experience(name, least=1)[0], text)
        return text.getvalue()

    def experience(
        self, name: str, least: int = MIN_JOBS_TO_RETUNE
    ) -> tuple[Workload, Settings, Config]:
        """The finished jobs, the settings to simulate them under, and the present configuration."""
        with self._store.reading(name) as (cluster, _):
            spec, startup = cluster.spec, cluster.ledger.startup
        # Reading many takes a while, and this way holds up nobody.
        with self._store.glancing(name) as stored:
            jobs = stored.finished(MAX_JOBS_TO_RETUNE)
            others = stored.finished(MAX_JOBS_TO_RETUNE, has_gpus=False)
        if len(jobs) < least:
            raise ConflictError(
                f"This needs at least {counted(least, 'finished job')}, and cluster {name} "
                f"has {len(jobs)}. Try again when more have finished."
            )
        since = min(job.spec.submitted for job in jobs)
        jobs += [job for job in others if (job.state.ended or 0) > since]
        workload, settings = as_workload(spec, sorted(jobs, key=lambda job: job.id), startup)
        return workload, settings, spec.config.replace(site=None)
