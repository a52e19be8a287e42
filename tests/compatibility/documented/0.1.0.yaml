# What the user docs of release 0.1.0 show. test_documented.py explains the notation.

groups:
  reading: >
    --speedups --first-jobs --since --until --partition --user --keep-running --columns --map
    --date-order=dmy|mdy --decimal=point|comma
  cluster: >
    --gpus --estimates=exact|limit|history|noisy --predict-on=exact|limit|history|noisy
    --noise-model=mean|median --restart-cost --checkpoint-interval --lease
    --too-wide=error|drop|clip --target=volcano|kueue|slurm
  searching: >
    --objectives --evaluations --time-limit --patience --holdout --seed --max-queues --min-share
    --size-only --allow-preemption --engine=nsga2|optuna --generation-size
  summary: jobs skipped suggested_gpus peak_gpus assumptions warnings
  live: --db --server --json
  settings: >
    gpus mode estimates predict_on noise_model restart_cost checkpoint_interval lease too_wide target
  search: >
    objectives evaluations time_limit patience holdout seed max_queues min_share size_only
    allow_preemption engine generation_size
  figures: >
    metrics holdout intervals holdout_intervals verdict.feasible holdout_verdict.feasible exact
    holdout_exact predicted_jobs standard_errors
  point: id study on_front config target $figures
  front: study objectives front.$point baselines.name baselines.$figures highlights notices
  answer: >
    reading goal bounds parameters all_required best.$point holds_out matches match_count considered
    front_matches nearest relaxations.message schederr notices
  export: to=json|volcano|kueue|slurm prefix gpu_resource namespaces deadline webhook_url
  request: gpus duration work time_limit model user name dependencies
  job: >
    id state=blocked|waiting|running|finished|failed|cancelled reason allocation held progress
    attempts preemptions handbacks last_scheduled promised_finish p90_finish
    p90_basis=default waiting_for.jobs
    waiting_for.reason=dependencies|queue|gpus|reservation|start

python:
  InputError:
  read_speedups(path):
  ReadOptions(): {takes: first_jobs keep_running}
  read_trace(path, options, speedups): {gives: notices summary.$summary}
  generate(preset): {takes: jobs}
  write_trace(workload, path):
  Workload.from_columns(submit_time): {takes: gpus work}
  Settings(): {takes: $settings}
  Config(): {takes: queues}
  SearchOptions(): {takes: $search}
  compare(trace, settings, policies):
    takes: sweeps
    gives: results.metrics results.verdict.state sweeps.steps.value sweeps.steps.winner
  simulate(trace, settings, policy):
    takes: metrics
    gives: >
      metrics run.queue run.start run.finish run.predicted_finish run.fair_finish run.preemptions
      run.wasted_gpu_seconds run.workload.job_id
  evaluate(workload, settings, policies): {gives: metrics}
  Database():
  Database(url):
  optimize(db, trace, settings, options): {gives: $front model_dump}
  resume(db, study): {takes: evaluations, gives: $front}
  get_study(db, study): {gives: progress}
  get_front:
  get_point:
  list_studies:
  delete_study:
  query(db, study, preference, params): {takes: minimize, gives: $answer}
  export:
  export_point(db, point, to):
  write_export(export, folder):
  write_report(db, study, path):

commands:
  demo:
  inspect TRACE: $reading --gpus --json
  generate: >
    --preset=training|sweeps|small|gang|geometric|rare --gpus --load --seed --p --limits --out
    --speedups-out
  optimize TRACE: $reading $cluster $searching --warm-start --workers --ray --db --json
  studies: --cancel --delete --db --json
  show STUDY: --point --all --csv --optuna --db --json
  query STUDY PREFERENCE: --param --db --json
  resume STUDY: --evaluations --time-limit --ray --db --json
  simulate TRACE: $reading $cluster --policy --config --predict-all --db --json
  compare TRACE: $reading $cluster --config --current --metric --sweep --out --db --json
  report STUDY: --out --point --db
  export CONFIG: >
    $reading $cluster --to=json|volcano|kueue|slurm --out --trace --prefix --gpu-resource
    --namespace --deadline --webhook-url --volcano-conf --db --json
  check-volcano FILE:
  route FILE: --router
  serve: >
    --db --host --port --tls-cert --tls-key --no-run-studies --workers --ray-address --router
    --webhook-host --webhook-cert --webhook-key
  worker: --ray --db
  cluster NAME: $live --gpus --config --backend=advisory|ray --delete
  clusters: $live
  quote NAME: $live --gpus --duration --widths
  submit NAME COMMAND: $live --gpus --duration --name --key --after --resource
  jobs NAME: $live
  jobs NAME JOB:
  cancel NAME JOB: $live
  logs NAME JOB: $live
  retune NAME: $live $searching

routes:
  POST /v1/workloads:
    takes: >
      file name speedups first_jobs since until keep_running date_order decimal columns map
      partitions users
    gives: id jobs summary
  GET /v1/workloads: {takes: limit offset, gives: items total}
  GET /v1/workloads/{id}:
  DELETE /v1/workloads/{id}:
  POST /v1/studies: {takes: workload $settings $search, gives: id}
  GET /v1/studies: {takes: limit offset, gives: items total}
  GET /v1/studies/{id}: {gives: state=queued|running|done|failed|cancelled error evaluations}
  DELETE /v1/studies/{id}:
  POST /v1/studies/{id}/cancel:
  POST /v1/studies/{id}/resume:
  POST /v1/studies/{id}/extend: {takes: evaluations time_limit}
  GET /v1/studies/{id}/events:
  GET /v1/studies/{id}/front: {gives: $front}
  GET /v1/studies/{id}/front.csv:
  POST /v1/studies/{id}/query: {takes: query params minimize maximize limit offset, gives: $answer}
  GET /v1/configs/{id}: {gives: $point}
  GET /v1/configs/{id}/export: {takes: $export file, gives: files}
  POST /v1/configs/{id}/export: {takes: $export file volcano_conf, gives: files diff}
  GET /v1/configs/{id}/export.zip: {takes: $export}
  POST /v1/configs/{id}/export.zip: {takes: $export volcano_conf}
  POST /v1/simulations: {takes: study workload policy config $settings, gives: metrics}
  GET /v1/clusters: {takes: limit offset, gives: items total}
  PUT /v1/clusters/{name}:
    takes: >
      gpus config mode=elastic|gang backend=advisory|ray speedups estimates=stated|limit|history
      predict_on=stated|limit|history restart_cost checkpoint_interval grace_period
  GET /v1/clusters/{name}:
  DELETE /v1/clusters/{name}:
  GET /v1/clusters/{name}/accuracy:
  POST /v1/clusters/{name}/quotes: {takes: $request widths}
  POST /v1/clusters/{name}/jobs: {takes: $request parent key command resources, gives: $job}
  GET /v1/clusters/{name}/jobs: {takes: limit offset, gives: items.$job total}
  GET /v1/clusters/{name}/jobs/{id}: {gives: $job}
  POST /v1/clusters/{name}/jobs/{id}/cancel:
  GET /v1/clusters/{name}/jobs/{id}/logs:
  POST /v1/clusters/{name}/jobs/{id}/reports:
    takes: event=started|progress|stopped|finished|failed gpus progress reason at
  GET /v1/clusters/{name}/allocations: {gives: allocations.allocation allocations.held}
  POST /v1/clusters/{name}/snapshots:
    takes: >
      jobs.id jobs.gpus jobs.running jobs.elapsed jobs.duration jobs.work jobs.time_limit jobs.model
      jobs.user jobs.name
  POST /v1/clusters/{name}/studies: {takes: $search}
  GET /healthz:
  GET /metrics:

files:
  Config: >
    version mode=elastic|gang estimates queues.name queues.weight queues.max_size queues.max_gpus
    queues.min_scaling min_efficiency efficiency_step backfill=none|heads|all reclaim
    slurm_mapping=priority|caps|priority-caps

metrics: >
  avg_jct min_jct max_jct p99_jct p99.9_wait avg_slowdown avg_prederr avg_schederr avg_fairness
  avg_unfairness utilization preemptions wasted_gpu_seconds effective_load worst_class_jct
  worst_user_fairness queues

variables: >
  QUEUETUNE_DB QUEUETUNE_SERVER QUEUETUNE_TOKEN QUEUETUNE_READ_TOKENS QUEUETUNE_SUBMIT_TOKENS
  QUEUETUNE_EXECUTE_TOKENS QUEUETUNE_ADMIN_TOKENS QUEUETUNE_LISTEN_HOST QUEUETUNE_LISTEN_PORT
  QUEUETUNE_TLS_CERT QUEUETUNE_TLS_KEY QUEUETUNE_ALLOWED_HOSTS QUEUETUNE_RUN_STUDIES
  QUEUETUNE_WORKERS QUEUETUNE_RAY_ADDRESS QUEUETUNE_MAX_UPLOAD_MB QUEUETUNE_MAX_EVALUATIONS
  QUEUETUNE_MAX_TIME_LIMIT QUEUETUNE_MAX_QUEUED_STUDIES QUEUETUNE_GPUS QUEUETUNE_CLUSTER
  QUEUETUNE_JOB QUEUETUNE_ATTEMPT
