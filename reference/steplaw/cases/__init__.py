"""Cases are data. They follow from a rule alone, and so does what each of them may give."""
