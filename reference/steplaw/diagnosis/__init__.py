"""Finds why a subject fails: one search among hypotheses, each tested before it is told."""
