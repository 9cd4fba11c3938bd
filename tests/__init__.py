import gc

# Importing and tracing make millions of objects, and few are garbage. Subprocesses come here too.
gc.set_threshold(50_000)
