"""The Prefect server and deployment runner of `rehear serve`."""
