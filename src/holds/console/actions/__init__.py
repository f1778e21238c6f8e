"""What an operator can do. Each action is reviewed, given a reason, audited, and done once."""

from holds.console.actions import inbox, ledger, reconciliation, settlement
from holds.console.actions.action import Action

ACTIONS: dict[str, type[Action]] = {
    action.name: action
    for subject in (inbox, ledger, reconciliation, settlement)
    for action in subject.ACTIONS
}
