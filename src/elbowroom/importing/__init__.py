"""Archive and index the hosts' own logs, so that search reaches back before the install."""
