"""From a reader's rows to a trace: the options, which rows are jobs, and the summary."""
