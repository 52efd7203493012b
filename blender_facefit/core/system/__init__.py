"""Downloads, atomic files, threads, and faults of the installation."""
