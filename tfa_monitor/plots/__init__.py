"""One figure a file.

Each is `figure(run, ax=None, *, options)`: it draws on `ax`, or on a new pyplot figure, and returns
the axes. `run` is a `Run`, its `.eval`, or a folder. With nothing to draw, the axes say why.
"""

from tfa_monitor.plots.action_distribution import action_distribution
from tfa_monitor.plots.action_trend import action_trend
from tfa_monitor.plots.attention_focus import attention_focus
from tfa_monitor.plots.attention_graph import attention_graph
from tfa_monitor.plots.attention_heatmap import attention_heatmap
from tfa_monitor.plots.cumulative_reward import cumulative_reward
from tfa_monitor.plots.design_metric import design_metric
from tfa_monitor.plots.embeddings import embeddings
from tfa_monitor.plots.entropy import entropy
from tfa_monitor.plots.episode_length import episode_length
from tfa_monitor.plots.episode_return import episode_return
from tfa_monitor.plots.episode_steps import episode_steps
from tfa_monitor.plots.loss import loss
from tfa_monitor.plots.metric import metric
from tfa_monitor.plots.pareto import pareto
from tfa_monitor.plots.reward import reward
from tfa_monitor.plots.targets_met import targets_met
from tfa_monitor.plots.value_fit import value_fit
from tfa_monitor.plots.value_trend import value_trend

__all__ = [
    "action_distribution",
    "action_trend",
    "attention_focus",
    "attention_graph",
    "attention_heatmap",
    "cumulative_reward",
    "design_metric",
    "embeddings",
    "entropy",
    "episode_length",
    "episode_return",
    "episode_steps",
    "loss",
    "metric",
    "pareto",
    "reward",
    "targets_met",
    "value_fit",
    "value_trend",
]
