"""The oracle: cases, judging, shrinking, diagnosis and reports. It knows no rule by name."""
