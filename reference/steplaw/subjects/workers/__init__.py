"""Runs Python subjects in other processes, so that nothing they do can end or stall a check.

A worker is a host process, which loads the subject, and a runner that it forks to take the cases.
When a runner dies, the host forks another, and nothing has to be imported again. No process that
has loaded a framework is ever forked: a host is then a new interpreter, and takes the cases itself.
"""
