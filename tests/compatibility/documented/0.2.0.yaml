# What the user docs of release 0.2.0 added. test_documented.py explains the notation.

groups:
  reading: --account --gpu-type --source-cluster --encoding --gpus-per-node --gpu-resource
  cluster: --site --estimates=learned --predict-on=learned
  watching: --cluster --once --interval --timeout --site --gpus --db --server --json
  front: >
    trust reference warnings front.holdout_standard_errors baselines.holdout_standard_errors
  group: name jobs today point ratio
  advice: >
    recommendation=change|keep headline requirements point candidate gain.ratio gain.low gain.high
    gain.today gain.point users.$group accounts.$group sizes.$group windows stresses trust notices
  follow_up: result=came|partly|did_not_come|unclear
  scores: jct_within_2x wait_within_2x typical_error coverage start_coverage log_error pinball
  backtest: scores.$scores baselines by calibration site
  trust: verdict=good|fair|poor|unknown log_error rank_correlation mean_ratio in_sample
  site_report: site description not_modelled trust.$trust file
  export: overlay trial force partitions whole_nodes kinds flavor resources
  placement: account qos partition gpu_type nodes
  job: >
    predicted_start p90_start predicted_finish p90_basis=learned
    waiting_for.reason=limit|hold|time
  eta: id state why predicted_start p90_start predicted_finish p90_finish scheduler_start
  queued_job: >
    id gpus state=waiting|held|running|finished|failed|cancelled submitted started ended time_limit
    duration user name $placement priority after not_before reason tasks array earlier_seconds
    scheduler_start
  cap: jobs gpus
  nodes: count gpus type partitions
  priority: age fair_share size gpus qos partition max_age half_life favor_small period
  backfill: enabled reservations window depth
  member: shares default_qos jobs gpus job_gpus
  account: parent shares default_qos users.$member
  qos: priority usage_factor total.$cap user.$cap account.$cap job_gpus over_partition
  partition: priority tier qos billing default_time default
  quota: flavour gpus borrow lend
  cluster_queue: >
    name quotas.$quota cohort weight local_queues strict reclaim=never|lower-priority|any
    preempt=never|lower-priority|lower-or-newer reclaim_to_borrow reclaim_to_borrow_up_to
    avoid_borrowing avoid_preempting prefer=borrowing|preempting
  teams: priority_classes.name priority_classes.value default_queue
  kueue: >
    $teams fair_sharing share_rules=final-share|initial-share flavours.name flavours.gpu_type
    cohorts.name cohorts.quotas.$quota queues.$cluster_queue
  volcano_queue: name weight deserved capability guarantee priority reclaimable
  volcano: >
    $teams plugin=proportion|capacity enqueue overcommit=unlimited reclaim preempt priority_order
    queues.$volcano_queue

python:
  Settings(): {takes: gpus site}
  SearchOptions(): {takes: latest_jobs}
  compare(trace, settings): {takes: sites, gives: winner}
  optimize(db, trace, settings, options): {gives: $front}
  query(db, study, preference): {gives: trust}
  advise(db, study, preference): {gives: $advice}
  write_brief(db, advice, path):
  follow_up(db, point, trace): {gives: $follow_up}
  backtest(trace): {takes: gpus, gives: $backtest summary times}
  fit_site(trace): {takes: gpus, gives: $site_report trust.summary}
  read_scheduler(scheduler, paths): {gives: $site_report}
  check_site(site, trace): {gives: $site_report}
  read_site(path):
  write_site(site, path):
  watch(db, cluster, scheduler): {takes: once}
  eta(db, cluster, job): {gives: jobs.$eta}
  eta(db, cluster): {takes: user}

commands:
  inspect TRACE: $reading
  site read SCHEDULER:
  site read SCHEDULER PATH: --out --json
  site fit TRACE: $reading --gpus --until --out --json
  site show FILE: --trace --json
  optimize TRACE: $reading $cluster --latest-jobs
  advise STUDY:
  advise STUDY PREFERENCE: --current --out --db --json
  follow-up POINT TRACE: --db --json
  simulate TRACE: $reading $cluster
  compare TRACE: $reading $cluster
  backtest TRACE: $reading --gpus --site --out --jobs-out --json
  export CONFIG: >
    $reading $cluster --trial --overlay --no-overlay --force --whole-nodes --kind --resource
  watch slurm: $watching --partition
  watch kueue: $watching --context --gpu-resource
  eta: --user
  eta JOB: --cluster --db --server --json
  cluster NAME: --history --history-out --keep-ended
  quote NAME: --time-limit --time-limits --user
  retune NAME: --latest-jobs

routes:
  POST /v1/workloads:
    takes: >
      encoding gpus_per_node gpu_resources accounts gpu_types source_clusters reuse replaces
  POST /v1/studies: {takes: site=fit latest_jobs estimates=learned predict_on=learned}
  GET /v1/studies/{id}/front: {gives: $front}
  POST /v1/studies/{id}/query: {gives: trust}
  POST /v1/studies/{id}/advice: {takes: query params current, gives: $advice}
  POST /v1/studies/{id}/brief: {takes: query params current}
  POST /v1/configs/{id}/follow-up: {takes: workload, gives: $follow_up}
  GET /v1/configs/{id}/export: {takes: $export}
  POST /v1/configs/{id}/export: {takes: $export site=fit}
  GET /v1/configs/{id}/export.zip: {takes: $export}
  POST /v1/configs/{id}/export.zip: {takes: $export site=fit}
  POST /v1/simulations: {takes: site=fit}
  POST /v1/backtests: {takes: workload gpus site, gives: $backtest}
  POST /v1/sites/fit: {takes: workload gpus until, gives: $site_report}
  POST /v1/sites/read: {takes: scheduler=slurm|kueue|volcano files, gives: $site_report}
  POST /v1/sites/check: {takes: file workload, gives: $site_report}
  PUT /v1/clusters/{name}:
    takes: only_new site target keep_ended estimates=learned predict_on=learned
  POST /v1/clusters/{name}/history:
  GET /v1/clusters/{name}/history:
  POST /v1/clusters/{name}/quotes: {takes: $placement time_limits}
  POST /v1/clusters/{name}/jobs: {takes: $placement, gives: $job}
  GET /v1/clusters/{name}/jobs/{id}: {gives: $job}
  POST /v1/clusters/{name}/jobs/{id}/reports: {takes: event=requeued|changed time_limit}
  GET /v1/clusters/{name}/eta: {takes: job user, gives: jobs.$eta}
  PUT /v1/clusters/{name}/queue:
    takes: scheduler at interval complete problem jobs.$queued_job
  PUT /v1/clusters/{name}/queue/problem:
  GET /v1/clusters/{name}/metrics: {takes: jobs}

files:
  Config: points
  Site: >
    version scheduler=slurm|kueue|volcano gpus nodes.$nodes out_of_service limits.user.$cap
    limits.users.$cap limits.accounts.$cap priority.$priority backfill.$backfill accounts.$account
    qos.$qos partitions.$partition outages.from outages.until kueue.$kueue volcano.$volcano
    fitted.until fitted.near_fits

metrics: within_2x typical_error
