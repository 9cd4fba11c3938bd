"""Save, verify, restore, retain."""
