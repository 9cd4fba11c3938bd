"""Cheaper ways to record a step, with the same result as the plain path.

docs/contributing/fast-paths.md has their conditions.
`choice.py` decides which of them a driver gets, and is the only file that others import.

- `eager_step.py` records an eager step in one traced call. `direct_action.py` makes up for that
  call, where the policy has a `tf.function` of its own.
- `in_env_call.py` records a traced step inside the call of Python that steps the env.
- `deferred_critic.py` runs the critic later, on many steps at once. For large observations,
  `borrowed_values.py` takes the values from PPO's update instead.

The first two put small steps in a Python buffer (`python_steps.py`), and not in the ring.
"""
