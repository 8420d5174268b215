"""The stages that read a job's inputs, check them and put them on the coarse grid."""
