"""Makes the `RowPlan` of a driver, and tells train.log what its tables will lack."""

from collections.abc import Collection, Sequence

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.envs import env_batch
from tfa_monitor.adapters.protocols import Env
from tfa_monitor.distribution_keys import NormalPart, logits_key
from tfa_monitor.options import Sampling
from tfa_monitor.recording.request import Place, Request
from tfa_monitor.recording.rows.endings import AfterEnd
from tfa_monitor.recording.rows.env_answers import AnswerParser
from tfa_monitor.recording.rows.plan import CRITIC_FIELDS, DiscretePart, RowPlan, Validity
from tfa_monitor.recording.rows.sampling import LAYERS, WIDE, in_words
from tfa_monitor.recording.step_reader import StepReader
from tfa_monitor.store import layout, schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Shapes


def plan_rows(
    reader: StepReader,
    place: Place,
    shapes: Shapes,
    sampling: Sampling,
    varying: Collection[str],
    answers: AnswerParser,
) -> RowPlan:
    """Plans the rows for the fields that `reader` gives. `RowPlan` explains the arguments."""
    request = reader.request
    measured = reader.policy.measured
    distribution_keys = set(measured.tensors) & set(reader.policy.specs)
    discrete_parts = _discrete_parts(request, shapes, distribution_keys)
    normal_parts = [part for part in measured.normal_parts if distribution_keys & set(part.keys)]
    distribution_keys |= _derived_keys(discrete_parts, normal_parts)

    least_validity: dict[str, int] = {}
    if request.is_users_loop:  # where a step may come from no watched policy
        least_validity |= dict.fromkeys(CRITIC_FIELDS, Validity.NOTHING)
    least_validity |= dict.fromkeys(reader.policy.specs, Validity.NETWORK)
    least_validity |= dict.fromkeys(distribution_keys, Validity.ALL)

    owns_episodes = request.entry_point == "step_recorder"
    return RowPlan(
        phase=place.phase,
        env=env_batch.identity(request.env),
        policy=place.policy,
        unknown_phase=place.phase if owns_episodes else place.unknown_phase,
        owns_episodes=owns_episodes,
        batch_size=request.batch_size,
        after_end=_after_end(request.env),
        shapes=shapes,
        tables=schema.step_tables(shapes, sampling.max_width),
        sampling=sampling,
        least_validity=least_validity,
        from_recurrent_critic=reader.critic.recurrent_keys,
        varying=varying,
        discrete_parts=discrete_parts,
        normal_parts=normal_parts,
        entropy_is_estimate=measured.entropy_is_estimate or request.chain.is_thompson,
        density_bounds=measured.density_bounds,
        state_fields=reader.policy.state_fields,
        layers=[layer.table for layer in request.layers],
        answers=answers,
    )


def _discrete_parts(request: Request, shapes: Shapes, keys: set[str]) -> list[DiscretePart]:
    """The parts of the action whose probabilities or logits are among `keys`."""
    parts = []
    tables = specs.probability_fields(request)
    for table, field, spec in zip(
        tables, shapes.actions, specs.action_leaves(request), strict=True
    ):
        if table and (table.key in keys or logits_key(table.key) in keys):
            low, _ = specs.bounds(spec)
            parts.append(DiscretePart(table.key, field.key, int(low.min())))
    return parts


def _derived_keys(discrete: Sequence[DiscretePart], normal: Sequence[NormalPart]) -> set[str]:
    """The fields that `rows/` works out from the parameters of these parts."""
    keys = {part.probabilities_key for part in discrete}
    if discrete:
        keys.add("probability")
    if discrete or normal:
        keys |= {"entropy", "log_probability"}
    return keys


def _after_end(env: Env) -> AfterEnd:
    if env_batch.has_attribute(env, "fix_length"):  # TF-Agents' FixedLength wrapper
        return "pads"
    return "continues" if env_batch.may_skip_first_step(env) else None


def log_plan(plan: RowPlan, request: Request, log: Log) -> None:
    """Says once which rows are only sampled, and which columns may be empty."""
    _log_sampling(plan, log)
    if plan.density_bounds and "log_probability" in plan.least_validity:
        log.once(
            f"{plan.policy}: log_probability is empty where the action is at a bound, "
            "because no density exists there."
        )
    if plan.from_recurrent_critic:
        log.once(
            f"{plan.policy}: the critic is recurrent, so once another driver or policy takes a "
            "step, value is empty for the rest of that episode."
        )
    if request.chain.adds_noise:
        log.once(f"{plan.policy}: log_probability and entropy are empty while its noise is 0.")
    if not request.gives_transitions:
        log.once("final_observation is empty under observers(): a trajectory lacks it.")


def _log_sampling(plan: RowPlan, log: Log) -> None:
    sampling = plan.sampling
    for table, fields in plan.tables.items():
        if not table.startswith(layout.SAMPLES):
            continue
        field = fields[-1]
        reason = f"has {field.width} numbers, over Sampling.max_width of {sampling.max_width}"
        if field.key in plan.varying:
            reason = "varies in size"
        kept = in_words(sampling.wide_every_episodes, WIDE)
        log.once(
            f"{field.name} {reason}, so it goes to {table} and is {kept} "
            "(Sampling.wide_every_episodes)."
        )
    for what, option, applies in (
        ("Steps", "steps_every_episodes", sampling.steps_every_episodes != 1),
        ("Embeddings and attention", "layers_every_episodes", plan.layers),
        ("Policy states", "policy_state_every_episodes", plan.state_fields),
        ("Env states", "env_state_every_episodes", sampling.env_state_every_episodes),
    ):
        if applies:
            kept = in_words(getattr(sampling, option), LAYERS)
            log.once(f"{what} are {kept} (Sampling.{option}).")
