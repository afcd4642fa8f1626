"""What keeps a gradient true: snapshots, work that a tape did not see, and users' rules."""
