"""The line protocol that programs speak (docs/protocol.md), over pipes and in files."""
