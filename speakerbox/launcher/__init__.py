"""Runs numbered jobs in Kaldi's convention, on this machine or on Slurm."""
