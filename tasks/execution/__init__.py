"""Step execution: Prefect tasks, resource locks and worker processes."""
