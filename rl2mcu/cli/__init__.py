"""A thin command line over the workflows. Each command imports its workflow when it runs."""
