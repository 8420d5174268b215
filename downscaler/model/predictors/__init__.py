"""Coarse fields in, features per month out, by the same code for reanalysis and GCMs."""
