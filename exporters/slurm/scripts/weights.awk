# Points and weights mean something only beside the weights that they were tuned with.
# A row is weight|FIELD|ENTRY|THE WEIGHT IN THE SITE|WHETHER IT DIFFERS AMONG ANY GPU JOBS.
$1 == "weight" {
  require("priority")
  setting = CONF "|" $2 "|" $3
  weight_name[++weights] = named(setting); tuned[weights] = $4; real[weights] = get(setting) + 0; orders[weights] = $5
  tuned_sum += $4
  if ($4 > 0) real_sum += real[weights]
}

END {
  # A large weight that all GPU jobs may share must not hide a change in those that order them.
  for (n = 1; n <= weights; n++) {
    gap = real[n] > tuned[n] ? real[n] - tuned[n] : tuned[n] - real[n]
    off += gap
    if (orders[n]) { ordering_off += gap; ordering_sum += tuned[n] }
  }
  # A fit finds only the ratios of the weights, and has none for a factor that all GPU jobs share.
  scale = tuned_sum && real_sum ? real_sum / tuned_sum : 1
  for (n = 1; n <= weights; n++) {
    now = sprintf("%.0f", real[n])
    if (!fitted) {
      if (!same(now, tuned[n]) && (off * 4 > tuned_sum || (orders[n] && ordering_off * 4 > ordering_sum)))
        drifted(weight_name[n], now, tuned[n])
    } else if (tuned[n] > 0 ? real[n] * 3 < tuned[n] * scale || real[n] > tuned[n] * scale * 3 : orders[n] && real[n] > real_sum) {
      harm(weight_name[n] " is " now ", where the fit has " tuned[n] ". Your weights stand in other ratios than the fitted ones, so the points would not do what was simulated. Search on your real settings, from: queuetune site read slurm")
    }
  }
  if (fitted && scale != 1) printf "scale|%.6g\nsay|The points are multiplied by %.6g, from the fitted weights to yours.\n", scale, scale
}
