"""The usage totals, which outlive the jobs, queues and workers that they name."""
