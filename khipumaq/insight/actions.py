"""What a step did, by a name that is the same for every client."""

from khipumaq.insight import commands
from khipumaq.model import Step

EDIT = "Edit"


def action_of(step: Step) -> str:
    if step.edit:
        return EDIT
    return commands.action(step.command) or step.tool if step.command else step.tool
