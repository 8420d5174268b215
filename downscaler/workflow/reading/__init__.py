"""A job's inputs, read, checked and put on the coarse grid."""
