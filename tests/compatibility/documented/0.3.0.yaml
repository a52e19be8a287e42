# What the user docs of release 0.3.0 added. test_documented.py explains the notation.

groups:
  searching: --vary --installed --site
  review: study headline findings explanation advice capacity backtest follow_up since_last
  advice: recommendation=unsure
  cap: cpus memory types
  qos: >
    total.$cap user.$cap account.$cap max_wall preempts preempt_mode=requeue|cancel grace exempt
  partition: >
    max_wall max_time exclusive type_billing cpu_billing memory_billing bills_largest preempt_mode
    grace
  other_quotas: >
    cpu_quotas.flavour cpu_quotas.cpus cpu_quotas.borrow cpu_quotas.lend memory_quotas.flavour
    memory_quotas.memory memory_quotas.borrow memory_quotas.lend
  kueue: >
    shared_nodes cpu_queues flavours.labels flavours.shared_nodes cohorts.$other_quotas
    queues.$other_quotas
  amounts: deserved capability guarantee
  volcano: >
    shared_nodes models.type models.resource gpu_resource other_cpus other_memory
    queues.types.$amounts queues.cpus.$amounts queues.memory.$amounts
  installed_queue: name points value max_size max_time max_gpus min_scaling max_share

python:
  read_config(path):
  SearchOptions(): {takes: preference vary}
  advise(db, study): {gives: headline recommendation point.id}

commands:
  review TRACE: $searching --gpus --evaluations --out --db --json
  review TRACE PREFERENCE:
  explain TRACE: --site --out --json
  optimize TRACE: $searching
  optimize TRACE PREFERENCE:
  advise STUDY: --installed
  follow-up POINT TRACE: --since
  compare TRACE: --policy --nodes-for --installed
  export CONFIG: --flavour
  site read SCHEDULER PATH: --gpu-resource
  watch slurm: --history-span
  watch kueue: --history-span
  cluster NAME: --private --no-private --token-for --watched --site --grace-period

routes:
  POST /v1/studies: {takes: site=none preference vary installed}
  POST /v1/studies/{id}/advice: {gives: $advice}
  POST /v1/reviews:
  POST /v1/studies/{id}/review: {gives: $review}
  POST /v1/explanations: {gives: sentences wait_seconds causes caps by_user by_account}
  POST /v1/comparisons: {gives: what_ifs nodes_needed.count}

files:
  Config: queues.max_time queues.max_share site
  Site: >
    nodes.cpus nodes.memory nodes.reservations elsewhere.nodes elsewhere.cpus max_time
    limits.user.$cap limits.users.$cap limits.accounts.$cap accounts.users.$cap
    accounts.users.max_wall qos.$qos partitions.$partition preemption.exempt
    preemption.youngest_first preemption.requeue_delay reservations.name reservations.from
    reservations.until reservations.gpus installed.since installed.queues.$installed_queue
    not_modelled kueue.$kueue volcano.$volcano

metrics: short_wait p90_short_wait
