"""Hands tensors to a subject in its own library and on its own device."""
