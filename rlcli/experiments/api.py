from rlcli.training.evaluation import evaluate as evaluate
from rlcli.training.lifecycle import resume_run as resume  # noqa: F401
from rlcli.training.lifecycle import train_run as train  # noqa: F401
