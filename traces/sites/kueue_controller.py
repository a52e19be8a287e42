"""What a site takes from Kueue's Configuration."""

import re
from typing import Any

from queuetune.traces.sites.kubernetes_objects import Objects, choice, known

_SHARE_RULES = {
    "LessThanOrEqualToFinalShare": "final-share",
    "LessThanInitialShare": "initial-share",
}
# The gates that change the order of admission, each as the model has it.
_GATES = {
    "FairSharingPreemptWithinNominal": True,
    "FairSharingPrioritizeNonBorrowing": True,
    "FlavorFungibility": True,
    "FlavorFungibilityPreserveScanProgress": True,
    "PrioritySortingWithinCohort": True,
    "SchedulingEquivalenceHashing": True,
    "ConcurrentAdmission": False,
    "PrioritizePreemptorWorkloads": False,
    "PriorityBoost": False,
    "RecomputeAssignmentUponPreemptionTargetsOverlap": False,
    "SchedulerTimestampPreemptionBuffer": False,
}
_HARMLESS_GATE = re.compile(r"Visibility|Metric|Observability|TLS|ShortWorkloadNames|Validat")
_SETTINGS = known(
    "apiVersion kind metadata namespace internalCertManagement clientConnection integrations "
    "manageJobsWithoutQueueName managedJobsNamespaceSelector objectRetentionPolicies webhook "
    "visibilityServer queueVisibility leaderElection metrics health pprofBindAddress controller "
    "tls featureGates admissionFairSharing",
    fairSharing=known("enable preemptionStrategies"),
    resources=known("transformations"),
    waitForPodsReady=known("enable timeout blockAdmission requeuingStrategy recoveryTimeout"),
)


def controller_settings(objects: Objects) -> dict[str, Any]:
    found = [*objects.embedded("controller_manager_config.yaml"), *objects.of("Configuration")]
    if not found:
        objects.leave_out(
            "Kueue's Configuration is not among the files, so fair sharing is taken to be off."
        )
        return {}
    configuration = found[-1]
    gates = configuration["featureGates"]
    objects.leave_out_unknown("Kueue's Configuration", configuration, _SETTINGS)
    for gate in gates.names():
        if gates[gate].value != _GATES.get(gate) and not _HARMLESS_GATE.search(gate):
            objects.leave_out("The feature gate {}: the model follows its default.", gate)
    if configuration["waitForPodsReady"]["blockAdmission"].value is True:
        objects.leave_out("waitForPodsReady.blockAdmission: pods are ready at once.")
    if configuration["resources"]["transformations"]:
        objects.leave_out("resources.transformations: a job is charged what it asks for.")
    sharing = configuration["fairSharing"]
    # v1beta1 has a switch. In v1beta2 the section itself is the switch.
    if configuration["apiVersion"].text().endswith("v1beta1"):
        enabled = sharing["enable"].value is True
    else:
        enabled = sharing.value is not None and sharing["enable"].value is not False
    rules = [choice(each, _SHARE_RULES) for each in sharing["preemptionStrategies"].each()]
    return {"fair_sharing": enabled} | ({"share_rules": rules} if rules and enabled else {})
