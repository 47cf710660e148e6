"""Where a sweep runs: a private Ray, a running cluster, or one that we bring up."""
