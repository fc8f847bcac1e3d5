"""Our side's jobs. Each runs in a process of its own."""
