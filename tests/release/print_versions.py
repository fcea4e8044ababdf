"""Run by both versions: prints, for each ENV or ENV=SOURCE, its version and those of its tasks."""

import json
import sys

from envserver.environment.loading import TaskChoice, load_environment
from envserver.environment.task import version_of

versions = {}
for argument in sys.argv[1:]:
    name, _, source = argument.partition("=")
    loaded = load_environment(name, TaskChoice(source or None))
    tasks = {key: version_of(task) for key, task in loaded.catalog.across_splits().items()}
    versions[argument] = (loaded.definition.version, tasks)
print(json.dumps(versions))
