"""Records, table schemas, configs and readers that the other packages share."""
