"""Where rows go, behind one writer thread."""
