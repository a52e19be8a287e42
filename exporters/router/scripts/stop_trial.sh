# This spares a real registration, which has the same name.
kubectl delete mutatingwebhookconfigurations -l "@TRIAL_LABEL@=@PREFIX@"
