SURVIVORS: dict[str, dict[str, list[str]]] = {}
NOT_PROVED: dict[str, str] = {}
