"""Where bytes come from. Each source is one version of one file."""
