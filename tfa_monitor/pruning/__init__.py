"""Frees disk in a run that is not running. It imports no TensorFlow.

`plan.py` collects what would go from `rewound.py`, `checkpoints.py` and `steps.py`.
"""
