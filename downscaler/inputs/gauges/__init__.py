"""Tables of gauges, as people save them, as monthly series."""
