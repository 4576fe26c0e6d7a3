"""Running a task to its end: the state machine, what it says and hears, and its driver."""
