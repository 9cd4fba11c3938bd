"""`tfa-monitor export`: a copy of a run that is fit to share.

No file of the run is copied as it is. `folder.py` builds a new run folder from the parts that it
lists, the report is drawn from that folder, and `zip_file.py` packs both.
"""
