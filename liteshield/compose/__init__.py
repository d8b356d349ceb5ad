"""Runs a composition: one supervisor process starts, watches and stops its workloads."""
