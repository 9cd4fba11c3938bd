"""MLflow's client, made fit to run beside training, and what its errors mean."""

import random
import threading
from typing import Any

import requests
from mlflow import environment_variables
from mlflow.exceptions import MlflowException
from mlflow.telemetry import client as telemetry
from mlflow.utils import name_utils

from tfa_monitor.sinks.mlflow.sender import Sender

_REFUSALS = ("INVALID_PARAMETER_VALUE", "INVALID_STATE", "RESOURCE_DOES_NOT_EXIST", "BAD_REQUEST")


def _set_on_our_threads(setting: Any, value: object) -> None:
    """MLflow takes its settings only from the environment, which the script's own calls share."""
    usual = setting.get
    setting.get = lambda: value if isinstance(threading.current_thread(), Sender) else usual()


# Its retries draw from Python's global generator, which is the training script's. They also take
# minutes to give up on a batch, and write the first part of it again at each try.
_set_on_our_threads(environment_variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES, 0)
# It would print emoji to the script's stdout, which may be unable to encode them.
_set_on_our_threads(environment_variables.MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT, True)
# These two draw from the global generator as well.
for _module in (name_utils, telemetry):
    vars(_module)["random"] = random.SystemRandom()


def is_refusal(error: Exception) -> bool:
    """Whether the tracker said that the request is wrong, so that no other try can succeed."""
    return isinstance(error, MlflowException) and error.error_code in _REFUSALS


def is_answer(error: Exception) -> bool:
    """Whether the tracker itself failed at the request, and was not just down or busy."""
    if isinstance(error, MlflowException) and isinstance(
        error.__context__, requests.RequestException
    ):
        return "too many 500 error responses" in str(error)  # urllib3 gives the status only so
    return isinstance(error, MlflowException | requests.HTTPError)
