"""Builds the manual and the specs into one static site, in build/site."""
